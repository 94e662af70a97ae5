// The interactive map: its camera, labels, tooltip and lasso.
// World coordinates are in tiles. Screen coordinates are in CSS pixels from the centre of the canvas.

import { fetchJson } from "../api.js";
import { createElement, h, render } from "../dom.js";
import { formatByline } from "../format.js";
import { attachGestures, getOffsetFromCenter, renderZoomButtons } from "../gestures.js";
import { clamp } from "../math.js";
import { computeRegionLabels } from "./regions.js";
import { TileRenderer } from "./renderer.js";

const TRANSITION_MS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 1 : 650;
const VIEWPORT_DEBOUNCE_MS = 120;
const TOOLTIP_DELAY_MS = 90;
// A scale is the side of a tile in CSS pixels.
const MIN_SCALE = 0.2;
const MAX_SCALE = 900;
const MAX_FIT_SCALE = 240;
const FIT_MARGIN_X = 130;
const FIT_MARGIN_Y = 70;
const FILTERED_OUT_OPACITY = 0.13;
const MAX_HIGH_RESOLUTION_CANDIDATES = 5000;
const MIN_AXIS_LABEL_SPACING = 52;
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const CANVAS_LABEL = "Map of the works. Arrows move, plus and minus zoom, and Enter opens the work in the middle.";

/** Owns the DOM `element` of the map, and translates input events into camera movements and callbacks. */
export class MapView {
  /** The atlas that `setAtlas` was last given. */
  atlas;
  /** The layout that `setLayout` was last given, or null after `setAtlas`. */
  layout;
  /** The world coordinates of the centre of the canvas, and the scale. */
  camera = { x: 0, y: 0, scale: 20 };
  /** Whether the camera is refitted when the layout or the canvas size changes. Moving the camera clears it. */
  isAutoFit = true;

  #canvas = createElement(h("canvas", { tabIndex: 0, role: "application", ariaLabel: CANVAS_LABEL }));
  #tooltip = createElement(h("div.float.tip", { hidden: true, role: "status" }));
  #labelLayer = createElement(h("div.names"));
  #lassoPolygon = document.createElementNS(SVG_NAMESPACE, "polygon");
  #renderer;
  #signal;
  #onViewportChange;
  #onLasso;
  #isLassoMode = false;
  #matchMask;
  #labels = [];
  #visibleRows = [];
  #hoveredRow;
  #transitionStart = 0;
  #frameRequest = 0;
  #viewportTimer;
  #tooltipTimer;

  /**
   * `onViewportChange()` is called when the camera has stopped, `onLasso(rows)` when a lasso is closed, and
   * `onContextLost()` when the browser drops the WebGL context. Aborting `signal` disposes of the map.
   */
  constructor({ onViewportChange, onLasso, onContextLost, signal }) {
    this.#signal = signal;
    this.#onViewportChange = onViewportChange;
    this.#onLasso = onLasso;

    const handlers = {
      onPan: (deltaX, deltaY) => this.#pan(deltaX, deltaY),
      onZoom: (factor, x, y) => this.#zoom(factor, x, y),
      onReset: () => this.#fitCamera(),
      onTap: (x, y) => this.#openWorkAt(x, y),
      interceptDrag: (event) => this.#tryStartLasso(event),
    };
    const canvas = this.#canvas;
    const lassoLayer = document.createElementNS(SVG_NAMESPACE, "svg");
    lassoLayer.append(this.#lassoPolygon);
    this.element = createElement(
      h(
        "div.stage",
        {},
        canvas,
        this.#labelLayer,
        lassoLayer,
        h("div.sight"),
        this.#tooltip,
        renderZoomButtons(handlers),
      ),
    );
    this.#renderer = new TileRenderer(canvas, () => this.#requestFrame());

    attachGestures(canvas, handlers);
    canvas.addEventListener("pointermove", (event) =>
      this.#updateHover(event.buttons ? null : getOffsetFromCenter(canvas, event)),
    );
    canvas.addEventListener("pointerleave", () => this.#updateHover(null));
    canvas.addEventListener("webglcontextlost", onContextLost, { signal });
    const resizeObserver = new ResizeObserver(() => {
      if (this.layout) {
        this.#refreshCamera();
      }
    });
    resizeObserver.observe(canvas);
    signal.addEventListener("abort", () => {
      resizeObserver.disconnect();
      this.#renderer.dispose();
    });
  }

  /** Replaces the works, and resolves when their sprite sheets have loaded. Nothing is drawn until `setLayout`. */
  async setAtlas(atlas) {
    this.atlas = atlas;
    this.layout = null;
    await this.#renderer.setAtlas(atlas);
    this.element.dataset.works = atlas.ids.length;
  }

  /**
   * Shows the works in `layout`, with an animated transition from the previous layout.
   * `matchMask` has a 1 for each row that passes the filters, and `tints` has four RGBA bytes for each row.
   */
  setLayout(layout, matchMask, tints) {
    const { positions } = layout;
    if (layout !== this.layout) {
      const previousPositions = this.layout?.positions;
      const startPositions = positions.map((coordinate, index) => {
        const previous = previousPositions?.[index] ?? NaN;
        return Number.isNaN(previous) ? coordinate : previous;
      });
      this.#renderer.setInstanceAttribute("a_startPosition", startPositions, 2);
      this.#renderer.setInstanceAttribute("a_endPosition", positions, 2);
      this.#transitionStart = previousPositions ? performance.now() : -TRANSITION_MS;
    }
    this.layout = layout;
    this.#matchMask = matchMask;
    const opacities = Float32Array.from(matchMask, (isMatch, row) => {
      if (Number.isNaN(positions[2 * row])) {
        return 0;
      }
      return isMatch ? 1 : FILTERED_OUT_OPACITY;
    });
    this.#renderer.setInstanceAttribute("a_opacity", opacities, 1);
    this.#renderer.setInstanceAttribute("a_tint", tints, 4);
    this.#refreshCamera();
  }

  /** Sets whether a drag draws a lasso instead of panning. A drag with Shift always does. */
  setLassoMode(isEnabled) {
    this.#isLassoMode = isEnabled;
    this.element.classList.toggle("lassoing", isEnabled);
  }

  /** Assigns the `x`, `y` or `scale` in `changes` to the camera, and turns off automatic fitting. */
  moveCamera(changes) {
    this.isAutoFit = false;
    Object.assign(this.camera, changes);
    this.#invalidateViewport();
  }

  #refreshCamera() {
    if (this.isAutoFit) {
      this.#fitCamera();
    } else {
      this.#invalidateViewport();
    }
  }

  /** Centres and scales the camera so that the whole layout is visible, and turns on automatic fitting. */
  #fitCamera() {
    const bounds = computeBounds(this.layout?.positions ?? []);
    const { clientWidth, clientHeight } = this.#canvas;
    if (bounds && clientWidth) {
      const { minX, maxX, minY, maxY } = bounds;
      const scaleX = (clientWidth - Math.min(FIT_MARGIN_X, clientWidth / 10)) / (maxX - minX + 1);
      const scaleY = (clientHeight - Math.min(FIT_MARGIN_Y, clientHeight / 10)) / (maxY - minY + 1);
      const scale = clamp(Math.min(scaleX, scaleY), MIN_SCALE, MAX_FIT_SCALE);
      this.camera = { x: (minX + maxX) / 2, y: (minY + maxY) / 2, scale };
    }
    this.isAutoFit = true;
    this.#invalidateViewport();
  }

  #pan(deltaX, deltaY) {
    const { x, y, scale } = this.camera;
    this.moveCamera({ x: x - deltaX / scale, y: y - deltaY / scale });
  }

  /** Multiplies the scale by `factor`, within its limits, and keeps the screen point (`anchorX`, `anchorY`) fixed. */
  #zoom(factor, anchorX, anchorY) {
    const { x, y, scale } = this.camera;
    const nextScale = clamp(scale * factor, MIN_SCALE, MAX_SCALE);
    const shiftPerPixel = 1 / scale - 1 / nextScale;
    this.moveCamera({ x: x + anchorX * shiftPerPixel, y: y + anchorY * shiftPerPixel, scale: nextScale });
  }

  #worldToScreen(x, y) {
    return [(x - this.camera.x) * this.camera.scale, (y - this.camera.y) * this.camera.scale];
  }

  /** Draws the next frame, and debounces the more expensive `#updateViewport`. */
  #invalidateViewport() {
    this.#requestFrame();
    clearTimeout(this.#viewportTimer);
    this.#viewportTimer = setTimeout(() => this.#updateViewport(), VIEWPORT_DEBOUNCE_MS);
  }

  /** Recomputes the visible rows and the labels, and requests higher resolutions for the visible tiles. */
  #updateViewport() {
    if (!this.layout || this.#signal.aborted) {
      return;
    }
    this.#visibleRows = this.#findVisibleRows();
    this.#requestVisibleTextures();
    this.#labels = this.#computeLabels();
    const labelNodes = this.#labels.map((label) => h(label.isAxis ? "span.axis" : "span", {}, label.text));
    render(this.#labelLayer, labelNodes);
    if (this.#canvas.matches(":focus-visible")) {
      this.#updateHover([0, 0]);
    }
    this.#requestFrame();
    this.#onViewportChange();
  }

  #findVisibleRows() {
    const { positions } = this.layout;
    const { x, y, scale } = this.camera;
    const halfWidth = this.#canvas.clientWidth / 2 / scale + 0.5;
    const halfHeight = this.#canvas.clientHeight / 2 / scale + 0.5;
    const rows = [];
    for (let row = 0; row < this.atlas.ids.length; row++) {
      if (Math.abs(positions[2 * row] - x) < halfWidth && Math.abs(positions[2 * row + 1] - y) < halfHeight) {
        rows.push(row);
      }
    }
    return rows;
  }

  #requestVisibleTextures() {
    const { positions } = this.layout;
    const { x, y, scale } = this.camera;
    const getDistanceFromCenter = (row) => Math.hypot(positions[2 * row] - x, positions[2 * row + 1] - y);
    const rows = this.#visibleRows.length < MAX_HIGH_RESOLUTION_CANDIDATES ? this.#visibleRows : [];
    const ids = rows
      .toSorted((a, b) => getDistanceFromCenter(a) - getDistanceFromCenter(b))
      .map((row) => this.atlas.ids[row]);
    this.#renderer.requestTextures(ids, scale);
  }

  #computeLabels() {
    const { positions, hasRegions, axisLabels } = this.layout;
    if (!hasRegions) {
      return selectSpacedLabels(axisLabels, this.camera.scale);
    }
    const matchingRows = this.#visibleRows.filter((row) => this.#matchMask[row]);
    return computeRegionLabels(this.atlas, positions, matchingRows, this.camera.scale);
  }

  #requestFrame() {
    if (this.#frameRequest) {
      return;
    }
    this.#frameRequest = requestAnimationFrame(() => {
      this.#frameRequest = 0;
      this.#drawFrame();
    });
  }

  #drawFrame() {
    if (!this.layout || this.#signal.aborted) {
      return;
    }
    const progress = Math.min(1, (performance.now() - this.#transitionStart) / TRANSITION_MS);
    this.#renderer.draw(this.camera, easeOutCubic(progress));
    for (const [index, label] of this.#labels.entries()) {
      positionElement(this.#labelLayer.children[index], this.#worldToScreen(label.x, label.y));
    }
    if (progress < 1) {
      this.#requestFrame();
    }
  }

  /** Returns the row of the tile at a screen point, or -1. */
  #findRowAt(screenX, screenY) {
    if (!this.layout) {
      return -1;
    }
    const { positions } = this.layout;
    const cellX = Math.round(this.camera.x + screenX / this.camera.scale);
    const cellY = Math.round(this.camera.y + screenY / this.camera.scale);
    return this.#visibleRows.find((row) => positions[2 * row] === cellX && positions[2 * row + 1] === cellY) ?? -1;
  }

  #openWorkAt(screenX, screenY) {
    const row = this.#findRowAt(screenX, screenY);
    if (row >= 0) {
      location.hash = `#/work/${this.atlas.ids[row]}`;
    }
  }

  /** Updates the cursor and the tooltip for the screen `point`. A null `point` hides the tooltip. */
  #updateHover(point) {
    const row = point ? this.#findRowAt(...point) : -1;
    this.#canvas.style.cursor = row < 0 || this.#isLassoMode ? "" : "pointer";
    if (row >= 0) {
      positionElement(this.#tooltip, point);
      // The tooltip opens towards the centre, so that it stays inside the canvas.
      this.#tooltip.style.translate = point.map((offset) => (offset > 0 ? "calc(-100% - 14px)" : "14px")).join(" ");
    }
    if (row === this.#hoveredRow) {
      return;
    }
    this.#hoveredRow = row;
    this.#tooltip.hidden = true;
    clearTimeout(this.#tooltipTimer);
    if (row >= 0) {
      this.#tooltipTimer = setTimeout(() => this.#showTooltip(row), TOOLTIP_DELAY_MS);
    }
  }

  async #showTooltip(row) {
    const work = await fetchJson(`works/${this.atlas.ids[row]}/about.json`).catch(() => null);
    if (!work || row !== this.#hoveredRow) {
      return;
    }
    const styleName = this.atlas.style_names[this.atlas.styles[row]];
    render(this.#tooltip, h("b", {}, work.title), formatByline(work), h("div.small", {}, styleName));
    this.#tooltip.hidden = false;
  }

  /** Starts a lasso at `startEvent` in lasso mode or with Shift held, and returns whether it did. */
  #tryStartLasso(startEvent) {
    if (!this.#isLassoMode && !startEvent.shiftKey) {
      return false;
    }
    const canvas = this.#canvas;
    const vertices = [];
    const listeners = new AbortController();
    const addVertex = (event) => {
      vertices.push(getOffsetFromCenter(canvas, event));
      const points = vertices.map(([x, y]) => `${x + canvas.clientWidth / 2},${y + canvas.clientHeight / 2}`);
      this.#lassoPolygon.setAttribute("points", points.join(" "));
    };
    const finishLasso = () => {
      listeners.abort();
      this.#lassoPolygon.removeAttribute("points");
      this.#onLasso(this.#findMatchingRowsInPolygon(vertices));
    };
    addVertex(startEvent);
    canvas.addEventListener("pointermove", addVertex, { signal: listeners.signal });
    canvas.addEventListener("pointerup", finishLasso, { signal: listeners.signal });
    canvas.addEventListener("pointercancel", finishLasso, { signal: listeners.signal });
    return true;
  }

  #findMatchingRowsInPolygon(vertices) {
    const { positions } = this.layout;
    const matchingRows = [...this.#matchMask.keys()].filter((row) => this.#matchMask[row]);
    return matchingRows.filter((row) =>
      isPointInPolygon(this.#worldToScreen(positions[2 * row], positions[2 * row + 1]), vertices),
    );
  }
}

function easeOutCubic(progress) {
  return 1 - (1 - progress) ** 3;
}

function positionElement(element, [screenX, screenY]) {
  element.style.left = `calc(50% + ${screenX}px)`;
  element.style.top = `calc(50% + ${screenY}px)`;
}

/** Returns the bounding box of the interleaved x and y `positions` that are not NaN, or null if there are none. */
function computeBounds(positions) {
  const bounds = { minX: Infinity, maxX: -Infinity, minY: Infinity, maxY: -Infinity };
  for (let index = 0; index < positions.length; index += 2) {
    const x = positions[index];
    const y = positions[index + 1];
    if (!Number.isNaN(x)) {
      bounds.minX = Math.min(bounds.minX, x);
      bounds.maxX = Math.max(bounds.maxX, x);
      bounds.minY = Math.min(bounds.minY, y);
      bounds.maxY = Math.max(bounds.maxY, y);
    }
  }
  return bounds.minX === Infinity ? null : bounds;
}

/** Returns `axisLabels`, which are ordered from left to right, without those that would overlap at `scale`. */
function selectSpacedLabels(axisLabels, scale) {
  const selected = [];
  let previousX = -Infinity;
  for (const label of axisLabels) {
    if ((label.x - previousX) * scale > MIN_AXIS_LABEL_SPACING) {
      selected.push(label);
      previousX = label.x;
    }
  }
  return selected;
}

/** Tests a point against a polygon by ray casting, with the even-odd rule. */
function isPointInPolygon([x, y], vertices) {
  let isInside = false;
  for (let index = 0; index < vertices.length; index++) {
    const [startX, startY] = vertices[index];
    const [endX, endY] = vertices.at(index - 1);
    const straddlesRay = startY > y !== endY > y;
    if (straddlesRay && x < startX + ((endX - startX) * (y - startY)) / (endY - startY)) {
      isInside = !isInside;
    }
  }
  return isInside;
}
