// A zoomable viewer for one picture. It shows the thumbnail first, and loads higher resolutions on demand.

import { getPictureUrl, getThumbnailUrl } from "./api.js";
import { createElement, h } from "./dom.js";
import { attachGestures, renderZoomButtons } from "./gestures.js";
import { clamp } from "./math.js";

/** The longer side, in pixels, of the image that replaces the thumbnail. */
export const INITIAL_IMAGE_SIDE = 1600;
const MAX_IMAGE_SIDE = 6000;
const MAX_SCALE = 24;
const FULL_RESOLUTION_SCALE = 1.6;

/** Owns the DOM `element` that shows a picture. Keep an instance between renders with `component.memoize`. */
export class PictureViewer {
  #workId;
  #cacheBuster;
  #image;
  #overlay;
  #offsetX = 0;
  #offsetY = 0;
  #scale = 1;
  #requestedSide = 0;

  /** The option `crop` is added to the image URLs, so that a changed crop bypasses the browser's cache. */
  constructor(workId, altText, { panWithArrowKeys = true, crop = "" } = {}) {
    this.#workId = workId;
    this.#cacheBuster = crop && `&crop=${crop}`;
    const thumbnailUrl = getThumbnailUrl(workId) + (crop && `?crop=${crop}`);
    this.#image = createElement(h("img", { src: thumbnailUrl, alt: altText }));
    this.#overlay = createElement(h("img", { alt: "Heat map", hidden: true }));

    const handlers = {
      onPan: (deltaX, deltaY) => this.#pan(deltaX, deltaY),
      onZoom: (factor, x, y) => this.#zoom(factor, x, y),
      onReset: () => this.#zoom(0, 0, 0),
      panWithArrowKeys,
    };
    const properties = { tabIndex: 0, role: "group", ariaLabel: "Picture. Plus and minus zoom." };
    this.element = createElement(h("div.viewer", properties, this.#image, this.#overlay, renderZoomButtons(handlers)));
    attachGestures(this.element, handlers);
    this.#loadResolution(INITIAL_IMAGE_SIDE);
  }

  /** Shows the image at `url` over the picture, or hides the overlay if `url` is empty. */
  setOverlay(url) {
    this.#overlay.hidden = !url;
    if (url && this.#overlay.src !== url) {
      this.#overlay.src = url;
    }
  }

  /** Loads the picture at `side` pixels, and shows it unless a larger size was requested in the meantime. */
  #loadResolution(side) {
    if (side <= this.#requestedSide) {
      return;
    }
    this.#requestedSide = side;
    const loader = new Image();
    loader.onload = () => {
      if (this.#requestedSide === side) {
        this.#image.src = loader.src;
      }
    };
    loader.src = getPictureUrl(this.#workId, side) + this.#cacheBuster;
  }

  #pan(deltaX, deltaY) {
    const maxOffsetX = (this.element.clientWidth * (this.#scale - 1)) / 2;
    const maxOffsetY = (this.element.clientHeight * (this.#scale - 1)) / 2;
    this.#offsetX = clamp(this.#offsetX + deltaX, -maxOffsetX, maxOffsetX);
    this.#offsetY = clamp(this.#offsetY + deltaY, -maxOffsetY, maxOffsetY);
    const transform = `translate(${this.#offsetX}px, ${this.#offsetY}px) scale(${this.#scale})`;
    this.#image.style.transform = transform;
    this.#overlay.style.transform = transform;
  }

  /** Multiplies the scale by `factor`, within its limits, and keeps the point (`anchorX`, `anchorY`) fixed. */
  #zoom(factor, anchorX, anchorY) {
    const appliedFactor = clamp(this.#scale * factor, 1, MAX_SCALE) / this.#scale;
    this.#scale *= appliedFactor;
    this.#pan((this.#offsetX - anchorX) * (appliedFactor - 1), (this.#offsetY - anchorY) * (appliedFactor - 1));
    const loadedSide = Math.max(this.#image.naturalWidth, this.#image.naturalHeight);
    if (this.#scale > FULL_RESOLUTION_SCALE && loadedSide > 0.4 * INITIAL_IMAGE_SIDE) {
      this.#loadResolution(MAX_IMAGE_SIDE);
    }
  }
}
