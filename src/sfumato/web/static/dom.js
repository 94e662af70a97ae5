// A minimal virtual DOM: `h` builds virtual nodes, and `render` patches the document to match them.
// Strings only ever become text nodes, so catalogue data is never parsed as markup.

const FOCUSABLE_SELECTOR = "a[href], button, input:not([hidden]), select, [tabindex]";

/** Maps each DOM node to the `properties` and `reconciliationKey` that it was last rendered with. */
const renderRecords = new WeakMap();

/**
 * Creates a virtual node, in hyperscript notation.
 *
 * @param selector A tag name and optional classes, such as "div.row.spread".
 * @param properties DOM properties. The special property `key` identifies the node when its list is reordered.
 * @param children Strings, numbers, virtual nodes, DOM nodes, or arrays of those. Falsy values except 0 are skipped.
 */
export function h(selector, properties = {}, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  if (classNames.length === 0) {
    return { tagName, properties, children };
  }
  return { tagName, properties: { className: classNames.join(" "), ...properties }, children };
}

/** Patches the content of `element` to match `children`, preserving focus, scroll position and partly typed text. */
export function render(element, ...children) {
  const focusPath = getFocusPath(element);
  patchChildren(element, children);
  if (focusPath.length > 0 && !element.contains(document.activeElement)) {
    restoreFocus(focusPath);
  }
}

/** Creates a DOM element from `virtualNode`, for code that updates the element imperatively, such as the map. */
export function createElement(virtualNode) {
  return patchNode(document.createElement(virtualNode.tagName), virtualNode);
}

/** Returns the parent and child index of the focused element and of each of its ancestors below `root`. */
function getFocusPath(root) {
  const focusPath = [];
  for (let node = document.activeElement; node !== root && root.contains(node); node = node.parentElement) {
    const parent = node.parentElement;
    focusPath.push({ parent, index: [...parent.children].indexOf(node) });
  }
  return focusPath;
}

/** Moves the focus to the element that took the position of the removed one. */
function restoreFocus(focusPath) {
  const step = focusPath.find((candidate) => candidate.parent.isConnected);
  if (!step) {
    return;
  }
  const { parent, index } = step;
  const replacement = parent.children[Math.min(index, parent.children.length - 1)] ?? parent;
  // A button must not receive the focus, because a key that is still held down would activate it.
  const focusTarget = replacement.matches("button") ? parent : replacement;
  if (!focusTarget.matches(FOCUSABLE_SELECTOR)) {
    focusTarget.tabIndex = -1;
  }
  focusTarget.focus({ preventScroll: true });
}

/**
 * Yields `[reconciliationKey, child]` for each non-empty child in the nested arrays of `children`.
 * Indices count empty children too, so toggling a conditional child does not change the keys of its siblings.
 */
function* flattenChildren(children, keyPrefix = "") {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) {
      yield* flattenChildren(child, `${keyPrefix}${index}.`);
    } else if (child || child === 0) {
      const explicitKey = child.properties?.key;
      const siblingKey = explicitKey === undefined ? index : `=${explicitKey}`;
      yield [`${keyPrefix}${siblingKey} ${child.tagName}`, child];
    }
  }
}

/** Reuses, creates, removes and reorders the child nodes of `parent` to match `children`. */
function patchChildren(parent, children) {
  const reusableNodes = new Map(
    [...parent.childNodes].map((node) => [renderRecords.get(node)?.reconciliationKey, node]),
  );
  const nodes = [...flattenChildren(children)].map(([reconciliationKey, child]) => {
    if (child instanceof Node) {
      return child;
    }
    const node = reusableNodes.get(reconciliationKey) ?? createEmptyNode(child);
    reusableNodes.delete(reconciliationKey);
    return patchNode(node, child, reconciliationKey);
  });

  const retainedNodes = new Set(nodes);
  for (const node of [...parent.childNodes]) {
    if (!retainedNodes.has(node)) {
      node.remove();
    }
  }

  let cursor = parent.firstChild;
  for (const node of nodes) {
    if (node === cursor) {
      cursor = cursor.nextSibling;
    } else {
      parent.insertBefore(node, cursor);
    }
  }
}

function createEmptyNode(child) {
  return child.tagName ? document.createElement(child.tagName) : new Text();
}

/** Updates `node` to match `virtualNode`, which is a string or a number for a text node, and returns `node`. */
function patchNode(node, virtualNode, reconciliationKey) {
  const previousProperties = renderRecords.get(node)?.properties ?? {};
  const { properties = {} } = virtualNode;
  renderRecords.set(node, { properties, reconciliationKey });
  if (node instanceof Text) {
    if (node.data !== `${virtualNode}`) {
      node.data = virtualNode;
    }
    return node;
  }

  patchChildren(node, virtualNode.children);
  for (const name of Object.keys({ ...previousProperties, ...properties })) {
    // Controlled checkboxes and selects are reset on every render, so that they always show the component's state.
    const isControlled = name === "checked" || (name === "value" && node.onchange && virtualNode.tagName === "select");
    if (isControlled || previousProperties[name] !== properties[name]) {
      setProperty(node, name, properties[name], previousProperties[name]);
    }
  }
  return node;
}

function setProperty(element, name, value, previousValue) {
  if (name === "key") {
    return;
  }
  if (name === "style") {
    setStyle(element, value, previousValue);
  } else if (name === "value") {
    setValue(element, value ?? "");
  } else if (name.startsWith("on")) {
    element[name] = value ?? null;
  } else if (value == null) {
    element.removeAttribute(getAttributeName(name));
  } else if (name.includes("-") || name === "list") {
    element.setAttribute(name, value);
  } else {
    element[name] = value;
  }
}

function setStyle(element, style, previousStyle) {
  for (const name of Object.keys({ ...previousStyle, ...style })) {
    element.style.setProperty(name, style?.[name] ?? "");
  }
}

/** Assigns `value` only if it differs, to keep the caret. An option defaults to its text, so it is always assigned. */
function setValue(element, value) {
  if (element.value !== `${value}` || element instanceof HTMLOptionElement) {
    element.value = value;
  }
}

function getAttributeName(propertyName) {
  return propertyName === "className" ? "class" : propertyName.replace(/^aria(?=[A-Z])/, "aria-");
}
