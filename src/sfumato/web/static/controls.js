// Form controls, buttons, toasts and dialogs.

import { site } from "./api.js";
import { Component } from "./component.js";
import { createElement, h, render } from "./dom.js";
import { formatNumber, formatSpaceName } from "./format.js";

const MAX_TOASTS = 3;
const TOAST_DURATION_MS = 9000;
const UNDO_TOAST_DURATION_MS = 30_000;

let visibleToasts = [];

/** Wraps `input` in a label. */
export function renderField(label, input) {
  return h("label", {}, label, input);
}

/** Renders a controlled checkbox, which calls `onChange` with its new state. */
export function renderCheckbox(label, checked, onChange) {
  const onchange = (event) => onChange(event.target.checked);
  return h("label.tick", {}, h("input", { type: "checkbox", checked, onchange }), label);
}

/**
 * Renders a select element. Each of `options` is a value or a `[value, label]` pair.
 * If `onChange` is null, the select is an uncontrolled form field, and `properties` must give its `name`.
 */
export function renderSelect(options, selectedValue, onChange, properties = {}) {
  const optionNodes = options.map((option) => {
    const [value, label] = Array.isArray(option) ? option : [option, option];
    return h("option", { key: value, value }, label);
  });
  const onchange = onChange ? (event) => onChange(event.target.value) : null;
  return h("select", { onchange, value: selectedValue, ...properties }, optionNodes);
}

/** Renders the autocomplete `values` for an input whose `list` property is `id`. */
export function renderDatalist(id, values) {
  const optionNodes = values.map((value) => h("option", { value }));
  return h("datalist", { id }, optionNodes);
}

/** Shows `message` temporarily. With `onUndo`, the toast has an Undo button and stays longer. */
export function showToast(message, onUndo) {
  const toast = { message, onUndo, key: Math.random() };
  setToasts([...visibleToasts, toast].slice(-MAX_TOASTS));
  setTimeout(() => dismissToast(toast), onUndo ? UNDO_TOAST_DURATION_MS : TOAST_DURATION_MS);
}

function dismissToast(toast) {
  setToasts(visibleToasts.filter((other) => other !== toast));
}

function setToasts(toasts) {
  visibleToasts = toasts;
  render(document.getElementById("toasts"), toasts.map(renderToast));
}

function renderToast(toast) {
  const handleUndo = async () => {
    await toast.onUndo();
    dismissToast(toast);
  };
  return h(
    "div.toast",
    { key: toast.key },
    h("span", {}, toast.message),
    toast.onUndo && renderButton("Undo", handleUndo),
    h("button.quiet", { onclick: () => dismissToast(toast), ariaLabel: "Dismiss" }, "✕"),
  );
}

/** Wraps `handler` so that events are ignored while it is running, and its errors are shown in a toast. */
function guardHandler(handler) {
  return async (event) => {
    event.preventDefault();
    const element = event.currentTarget;
    // The second click of a double-click is ignored, because it can hit the element that replaced the first target.
    if (element.ariaBusy || event.detail > 1) {
      return;
    }
    element.ariaBusy = true;
    try {
      await handler(event);
    } catch (error) {
      showToast(error.message);
    }
    element.ariaBusy = null;
  };
}

/** Renders a button that is busy until `onClick` settles, and shows its errors. `classes` is like ".quiet". */
export function renderButton(label, onClick, classes = "", properties = {}) {
  return h(`button${classes}`, { type: "button", onclick: guardHandler(onClick), ...properties }, label);
}

/** Renders a toggle button, which calls `onChange` with the opposite of `isPressed`. */
export function renderToggle(label, isPressed, onChange, classes = "") {
  const onclick = () => onChange(!isPressed);
  return h(`button${classes}`, { type: "button", ariaPressed: Boolean(isPressed), onclick }, label);
}

/** Renders a form, which calls `onSubmit` with an object that holds the value of each named field. */
export function renderForm(classes, onSubmit, ...children) {
  const onsubmit = guardHandler((event) => onSubmit(Object.fromEntries(new FormData(event.target))));
  return h(`form${classes}`, { onsubmit, onclick: preventDoubleSubmit }, children);
}

function preventDoubleSubmit(event) {
  if (event.detail > 1 && event.target.type === "submit") {
    event.preventDefault();
  }
}

/** Renders a button that opens the file chooser for the `accept` types, and calls `onSelect` with the `File`. */
export function renderFileButton(label, accept, onSelect) {
  const onchange = guardHandler(async ({ target: input }) => {
    const [file] = input.files;
    // Without the reset, selecting the same file again would fire no change event.
    input.value = "";
    if (file) {
      await onSelect(file);
    }
  });
  const openFileChooser = (event) => event.currentTarget.nextSibling.click();
  return h(
    "span.file",
    {},
    h("button", { type: "button", onclick: openFileChooser }, label),
    h("input", { type: "file", accept, hidden: true, onchange }),
  );
}

/** Renders Previous and Next buttons that call `onPageChange` with the new offset, unless one page holds all items. */
export function renderPager(offset, pageSize, totalCount, onPageChange) {
  if (totalCount <= pageSize) {
    return null;
  }
  const renderPageButton = (label, targetOffset) => {
    const isDisabled = targetOffset < 0 || targetOffset >= totalCount;
    const onclick = () => {
      if (!isDisabled) {
        onPageChange(targetOffset);
      }
    };
    return h("button", { type: "button", ariaDisabled: isDisabled, onclick }, label);
  };
  const end = Math.min(totalCount, offset + pageSize);
  return h(
    "div.row.pager",
    {},
    renderPageButton("Previous", offset - pageSize),
    h("span.soft", {}, `${formatNumber(offset + 1)}–${formatNumber(end)} of ${formatNumber(totalCount)}`),
    renderPageButton("Next", offset + pageSize),
  );
}

/** Opens a modal dialog with a component of its own, whose content is `renderContent(component, closeDialog)`. */
export function openDialog(title, renderContent, initialState = {}) {
  const handleClose = () => {
    component.unmount();
    element.remove();
  };
  const element = createElement(h("dialog", { ariaLabel: title, onclose: handleClose }));
  document.body.append(element);
  const closeDialog = () => element.close();
  const renderDialog = () => [h("h2", {}, title), renderContent(component, closeDialog)];
  const onRendered = () => {
    if (!element.open) {
      element.showModal();
    }
  };
  const component = new Component(element, renderDialog, { state: initialState, onRendered });
}

/**
 * Opens a modal form. It closes when `onSubmit(values, state)` succeeds, and otherwise shows the error.
 * `fields` is either virtual nodes or a function that takes the dialog's component and returns them.
 */
export function openFormDialog(title, fields, submitLabel, onSubmit, initialState) {
  const renderContent = (component, closeDialog) => {
    const handleSubmit = async (values) => {
      try {
        await onSubmit(values, component.state);
        closeDialog();
      } catch (error) {
        component.setState({ errorMessage: error.message });
      }
    };
    const { errorMessage } = component.state;
    return renderForm(
      ".fields",
      handleSubmit,
      fields instanceof Function ? fields(component) : fields,
      errorMessage && h("p.fault", { role: "alert" }, errorMessage),
      h("div.row", {}, h("button.primary", {}, submitLabel), renderButton("Cancel", closeDialog, ".quiet")),
    );
  };
  openDialog(title, renderContent, initialState);
}

/** Renders a select element for the site's embedding spaces, which calls `onChange` with the name of a space. */
export function renderSpaceSelect(selectedSpace, onChange) {
  const options = site.spaces.map((spaceName) => [spaceName, formatSpaceName(spaceName)]);
  return renderSelect(options, selectedSpace, onChange, { ariaLabel: "Kind of likeness" });
}
