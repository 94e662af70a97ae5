// A GPU cache of higher-resolution images for the visible tiles.

/** The side, in texels, of the texture of each cache. */
export const CACHE_TEXTURE_SIZE = 4096;
const MAX_CONCURRENT_REQUESTS = 6;

/** Fetches the image at `url`, and decodes it with the `options` of `createImageBitmap`. */
export async function fetchImageBitmap(url, options) {
  const response = await fetch(url);
  return createImageBitmap(await response.blob(), options);
}

/** Stores images in the square slots of one texture, and evicts the least recently used when it is full. */
export class TextureCache {
  /** Maps a work's id to its slot, in order from the least to the most recently used. */
  slotById = new Map();

  #gl;
  #textureUnit;
  #slotSize;
  #capacity;
  #getImageUrl;
  #onUpload;
  #inFlightIds = new Set();
  /** The ids to load, with the highest priority last. */
  #queuedIds = [];

  /** Images are loaded from `getImageUrl(id)` and resized to `slotSize` texels. `onUpload()` follows each upload. */
  constructor(gl, { textureUnit, slotSize, getImageUrl, onUpload }) {
    this.slotsPerRow = CACHE_TEXTURE_SIZE / slotSize;
    this.#gl = gl;
    this.#textureUnit = textureUnit;
    this.#slotSize = slotSize;
    this.#capacity = this.slotsPerRow ** 2;
    this.#getImageUrl = getImageUrl;
    this.#onUpload = onUpload;
  }

  /** Replaces the load queue with `ids`, highest priority first, and marks those that are cached as recently used. */
  requestImages(ids) {
    const missingIds = [];
    for (const id of ids.slice(0, this.#capacity)) {
      const slot = this.slotById.get(id);
      if (slot === undefined) {
        missingIds.push(id);
      } else {
        this.slotById.delete(id);
        this.slotById.set(id, slot);
      }
    }
    this.#queuedIds = missingIds.reverse();
    this.#processQueue();
  }

  #processQueue() {
    while (this.#inFlightIds.size < MAX_CONCURRENT_REQUESTS && this.#queuedIds.length > 0) {
      const id = this.#queuedIds.pop();
      if (!this.#inFlightIds.has(id)) {
        this.#loadImage(id);
      }
    }
  }

  async #loadImage(id) {
    this.#inFlightIds.add(id);
    const options = { resizeWidth: this.#slotSize, resizeHeight: this.#slotSize, resizeQuality: "high" };
    try {
      // If the request fails, the tile keeps its lower resolution.
      const image = await fetchImageBitmap(this.#getImageUrl(id), options).catch(() => null);
      if (image) {
        this.#uploadImage(id, image);
      }
    } finally {
      this.#inFlightIds.delete(id);
      this.#processQueue();
    }
  }

  #uploadImage(id, image) {
    const gl = this.#gl;
    gl.activeTexture(gl.TEXTURE0 + this.#textureUnit);
    // The texture is allocated on the first upload.
    if (this.slotById.size === 0) {
      gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
      gl.texStorage2D(gl.TEXTURE_2D, 1, gl.RGBA8, CACHE_TEXTURE_SIZE, CACHE_TEXTURE_SIZE);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
    }
    const slot = this.#allocateSlot();
    this.slotById.set(id, slot);
    const xOffset = (slot % this.slotsPerRow) * this.#slotSize;
    const yOffset = Math.floor(slot / this.slotsPerRow) * this.#slotSize;
    gl.texSubImage2D(gl.TEXTURE_2D, 0, xOffset, yOffset, gl.RGBA, gl.UNSIGNED_BYTE, image);
    image.close();
    this.#onUpload();
  }

  /** Returns an unused slot, after evicting the least recently used image if there is none. */
  #allocateSlot() {
    if (this.slotById.size < this.#capacity) {
      return this.slotById.size;
    }
    const [evictedId, slot] = this.slotById.entries().next().value;
    this.slotById.delete(evictedId);
    return slot;
  }
}
