// Translates pointer, wheel and keyboard events into pan, zoom and tap callbacks.
// Points are `[x, y]` in CSS pixels from the centre of the element.

import { h } from "./dom.js";

const PAN_STEP_PIXELS = 70;
const FINE_PAN_DIVISOR = 5;
const PAN_BY_KEY = {
  ArrowLeft: [PAN_STEP_PIXELS, 0],
  ArrowRight: [-PAN_STEP_PIXELS, 0],
  ArrowUp: [0, PAN_STEP_PIXELS],
  ArrowDown: [0, -PAN_STEP_PIXELS],
};
const KEY_ZOOM_FACTOR = 1.5;
const BUTTON_ZOOM_FACTOR = 1.7;
const TAP_TOLERANCE_PIXELS = 6;
const WHEEL_LINE_PIXELS = 30;
/** A wheel movement of this many pixels zooms by a factor of e. */
const WHEEL_ZOOM_PIXELS = 450;

/** Returns the position of a pointer `event` relative to the centre of `element`. */
export function getOffsetFromCenter(element, event) {
  const bounds = element.getBoundingClientRect();
  return [event.clientX - bounds.left - bounds.width / 2, event.clientY - bounds.top - bounds.height / 2];
}

/**
 * Adds pan and zoom listeners to `element`.
 *
 * `handlers` has `onPan(deltaX, deltaY)`, `onZoom(factor, x, y)` and `onReset()`. It may also have `onTap(x, y)`,
 * `interceptDrag(event)`, which returns true to handle a drag itself, and `panWithArrowKeys`, which defaults to true.
 */
export function attachGestures(element, handlers) {
  attachPointerListeners(element, handlers);
  element.addEventListener("wheel", (event) => handleWheel(event, element, handlers), { passive: false });
  element.addEventListener("keydown", (event) => handleKeyDown(event, element, handlers));
}

function attachPointerListeners(element, { onPan, onZoom, onTap, interceptDrag }) {
  const pointerPositions = new Map();
  let dragDistance = 0;

  element.addEventListener("pointerdown", (event) => {
    if (event.button || event.target !== element) {
      return;
    }
    element.setPointerCapture(event.pointerId);
    if (interceptDrag?.(event)) {
      return;
    }
    // A gesture with a second pointer is never a tap.
    dragDistance = pointerPositions.size > 0 ? Infinity : 0;
    pointerPositions.set(event.pointerId, getOffsetFromCenter(element, event));
  });

  element.addEventListener("pointermove", (event) => {
    const previous = pointerPositions.get(event.pointerId);
    if (!previous) {
      return;
    }
    const current = getOffsetFromCenter(element, event);
    const otherPointer = [...pointerPositions].find(([pointerId]) => pointerId !== event.pointerId)?.[1];
    pointerPositions.set(event.pointerId, current);
    const deltaX = current[0] - previous[0];
    const deltaY = current[1] - previous[1];
    dragDistance += Math.hypot(deltaX, deltaY);
    onPan(deltaX / pointerPositions.size, deltaY / pointerPositions.size);
    if (otherPointer) {
      const factor = getPinchDistance(current, otherPointer) / getPinchDistance(previous, otherPointer);
      onZoom(factor, (current[0] + otherPointer[0]) / 2, (current[1] + otherPointer[1]) / 2);
    }
  });

  element.addEventListener("pointerup", (event) => {
    const wasTracked = pointerPositions.delete(event.pointerId);
    if (wasTracked && dragDistance < TAP_TOLERANCE_PIXELS) {
      onTap?.(...getOffsetFromCenter(element, event));
    }
  });
  element.addEventListener("pointercancel", (event) => pointerPositions.delete(event.pointerId));
}

/** Returns the distance between two points plus 1, so that it is safe to divide by. */
function getPinchDistance(first, second) {
  return Math.hypot(first[0] - second[0], first[1] - second[1]) + 1;
}

function handleWheel(event, element, { onZoom }) {
  event.preventDefault();
  const pixelsPerUnit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PIXELS;
  // Browsers report a trackpad pinch as a wheel event with `ctrlKey` set and small deltas.
  const pinchGain = event.ctrlKey ? 4 : 1;
  const pixels = event.deltaY * pixelsPerUnit * pinchGain;
  onZoom(Math.exp(-pixels / WHEEL_ZOOM_PIXELS), ...getOffsetFromCenter(element, event));
}

function handleKeyDown(event, element, { onPan, onZoom, onReset, onTap, panWithArrowKeys = true }) {
  if (event.target !== element || event.ctrlKey || event.metaKey || event.altKey) {
    return;
  }
  if (panWithArrowKeys && event.key in PAN_BY_KEY) {
    const [deltaX, deltaY] = PAN_BY_KEY[event.key];
    const divisor = event.shiftKey ? FINE_PAN_DIVISOR : 1;
    onPan(deltaX / divisor, deltaY / divisor);
  } else if ("+=-".includes(event.key)) {
    onZoom(event.key === "-" ? 1 / KEY_ZOOM_FACTOR : KEY_ZOOM_FACTOR, 0, 0);
  } else if (event.key === "0") {
    onReset();
  } else if (event.key === "Enter" && onTap) {
    onTap(0, 0);
  } else {
    return;
  }
  event.preventDefault();
}

/** Renders zoom and reset buttons for the same `handlers` that `attachGestures` takes. */
export function renderZoomButtons({ onZoom, onReset }) {
  return h(
    "div.zoom",
    {},
    h("button", { ariaLabel: "Zoom in", onclick: () => onZoom(BUTTON_ZOOM_FACTOR, 0, 0) }, "+"),
    h("button", { ariaLabel: "Zoom out", onclick: () => onZoom(1 / BUTTON_ZOOM_FACTOR, 0, 0) }, "−"),
    h("button", { ariaLabel: "Show all", title: "Show all", onclick: onReset }, "⤢"),
  );
}
