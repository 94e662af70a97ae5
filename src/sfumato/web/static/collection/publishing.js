// The form that publishes a static site, with a preview of exactly the data that the site will contain.

import { getThumbnailUrl, requestJson } from "../api.js";
import { renderResource } from "../component.js";
import { renderCheckbox, renderField, renderForm, renderPager, renderSelect } from "../controls.js";
import { getEditableColumns } from "../corrections.js";
import { h } from "../dom.js";
import { formatColumnName, formatCount, formatNumber } from "../format.js";
import { getLatestJob, renderJobStatus, startJob } from "../jobs.js";
import { renderTable } from "../widgets.js";
import { renderPathField } from "./path-picker.js";

const DEFAULT_COLUMNS = ["title", "artist", "date", "style"];
const MAX_SIDE_OPTIONS = [400, 800, 1200, 2000, 4000];
const DEFAULT_MAX_SIDE = 1200;
const PREVIEW_PAGE_SIZE = 10;

/** Returns the form's settings from the component's `state`, with their defaults. */
function getSettings(state) {
  const {
    setName = "",
    maxSide = DEFAULT_MAX_SIDE,
    previewOffset = 0,
    selectedColumns = DEFAULT_COLUMNS,
    customHeadings = {},
  } = state;
  return { setName, maxSide, previewOffset, selectedColumns, customHeadings };
}

/** Returns the heading that the user typed for `column`, or the default heading if that is missing or blank. */
function getHeading(customHeadings, column) {
  const customHeading = Object.hasOwn(customHeadings, column) ? customHeadings[column].trim() : "";
  return customHeading || formatColumnName(column);
}

/** Renders the publish form and the status of its job. Submitting fails until the preview has loaded. */
export function renderPublishForm(component, atlas) {
  const settings = getSettings(component.state);
  const { previewOffset } = settings;
  const availableColumns = getEditableColumns(atlas);
  const columns = availableColumns.filter((column) => settings.selectedColumns.includes(column));
  const selection = { columns, set_name: settings.setName || null };
  const preview = component.loadResource("preview", [atlas, JSON.stringify(selection), previewOffset], () =>
    requestJson("POST", "site/preview", { ...selection, start: previewOffset }),
  );

  const handleSubmit = ({ title }) => {
    if (preview.error) {
      throw preview.error;
    }
    if (preview.isPending) {
      throw new Error("The preview is not here yet. Look at it first.");
    }
    const headings = Object.fromEntries(
      preview.value.columns.map((column) => [column, getHeading(settings.customHeadings, column)]),
    );
    return startJob("POST", "site", {
      ...selection,
      title,
      max_side: settings.maxSide,
      folder: component.state.siteDirectory,
      headings,
    });
  };
  const form = renderForm(
    ".fields.wide",
    handleSubmit,
    renderSiteFields(component, settings),
    renderColumnCheckboxes(component, availableColumns, columns),
    renderResource(preview, (value) => renderPreview(component, value, settings)),
    renderPathField(component, "siteDirectory", "A new folder for the site, or that of its last edition", {
      allowsNewDirectory: true,
    }),
    h(
      "div.row",
      {},
      h("button.primary", {}, "Publish"),
      h("span.small", {}, "Nothing goes online until you copy that folder to a web host."),
    ),
  );
  return [form, renderJobStatus(getLatestJob("publish"))];
}

function renderSiteFields(component, { setName, maxSide }) {
  const setNames = Object.keys(component.fetchResource("sets").value ?? {});
  const setOptions = [["", "All"], ...setNames.map((name) => [name, `The set “${name}”`])];
  const sideOptions = MAX_SIDE_OPTIONS.map((side) => [side, `${formatNumber(side)} pixels`]);
  return h(
    "div.roles",
    {},
    renderField("The site's title", h("input", { name: "title", value: "Collection", required: true, maxLength: 200 })),
    renderField(
      "Works",
      renderSelect(setOptions, setName, (name) => component.setState({ setName: name, previewOffset: 0 })),
    ),
    renderField(
      "Largest side",
      renderSelect(sideOptions, maxSide, (side) => component.setState({ maxSide: Number(side) })),
    ),
  );
}

function renderColumnCheckboxes(component, availableColumns, selectedColumns) {
  const checkboxes = availableColumns.map((column) => {
    const handleChange = (isChecked) => {
      const columns = isChecked ? [...selectedColumns, column] : selectedColumns.filter((other) => other !== column);
      component.setState({ selectedColumns: columns });
    };
    return renderCheckbox(formatColumnName(column), selectedColumns.includes(column), handleChange);
  });
  return h("fieldset.row", {}, h("legend", {}, "Columns to show"), checkboxes);
}

function renderPreview(component, { total, columns, works }, { maxSide, previewOffset, customHeadings }) {
  const headingInputs = columns.map((column) => renderHeadingInput(component, customHeadings, column));
  const rows = works.map((work) => {
    const valuesByColumn = new Map(work.record);
    const thumbnail = h("img", { src: getThumbnailUrl(work.id), alt: work.title });
    return [thumbnail, ...columns.map((column) => valuesByColumn.get(column)), work.looks];
  });
  return h(
    "div.preview",
    {},
    h("h3", {}, "What goes out"),
    h(
      "p",
      {},
      `${formatCount(total, "work")}, each with a picture of up to ${formatNumber(maxSide)} pixels and the words below, its likely styles, its place on two maps, `,
      "and its look-alikes among these works. No other column, file name, answer or likely artist is in the site. You can change the headings.",
    ),
    renderTable("Preview", ["Picture", ...headingInputs, "Predicted"], rows),
    renderPager(previewOffset, PREVIEW_PAGE_SIZE, total, (offset) => component.setState({ previewOffset: offset })),
  );
}

function renderHeadingInput(component, customHeadings, column) {
  return h("input", {
    key: column,
    value: Object.hasOwn(customHeadings, column) ? customHeadings[column] : formatColumnName(column),
    ariaLabel: `Heading of ${column}`,
    maxLength: 200,
    oninput: (event) => component.setState({ customHeadings: { ...customHeadings, [column]: event.target.value } }),
  });
}
