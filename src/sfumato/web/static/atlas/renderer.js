// The WebGL renderer, which draws every work as a tile in one instanced draw call.
// Tiles have three levels of detail: the sprite sheets, which hold every work, and two caches for the visible works.

import { buildApiUrl, getPictureUrl, getThumbnailUrl } from "../api.js";
import { FRAGMENT_SHADER_SOURCE, VERTEX_SHADER_SOURCE } from "./shaders.js";
import { fetchImageBitmap, TextureCache } from "./texture-cache.js";

const SPRITE_SHEET_UNIT = 0;
const SMALL_CACHE_UNIT = 1;
const LARGE_CACHE_UNIT = 2;
const CONCURRENT_SHEET_REQUESTS = 3;
const SHEETS_PER_REDRAW = 16;
/** Sprites of up to this many texels a side get no mipmaps. */
const MAX_UNMIPMAPPED_SPRITE_SIZE = 16;
const MIPMAP_LEVELS = 3;
/** The small cache is filled when sprites are magnified by more than this, and few enough tiles are visible. */
const MAX_SPRITE_MAGNIFICATION = 1.15;
const MAX_TILES_FOR_SMALL_CACHE = 2500;
/** The large cache is filled when tiles are larger than this many device pixels. */
const LARGE_CACHE_THRESHOLD = 170;

function createProgram(gl) {
  const program = gl.createProgram();
  gl.attachShader(program, compileShader(gl, gl.VERTEX_SHADER, VERTEX_SHADER_SOURCE));
  gl.attachShader(program, compileShader(gl, gl.FRAGMENT_SHADER, FRAGMENT_SHADER_SOURCE));
  gl.linkProgram(program);
  return program;
}

function compileShader(gl, type, source) {
  const shader = gl.createShader(type);
  gl.shaderSource(shader, source);
  gl.compileShader(shader);
  return shader;
}

/** Owns the WebGL context of a canvas, with its program, instance buffers and textures. */
export class TileRenderer {
  #canvas;
  #gl;
  #program;
  #requestFrame;
  #smallCache;
  #largeCache;
  #atlas;
  #buffersByAttribute = {};
  #sheetTexture;
  #layerCount = 0;
  /** The fingerprint of the sprite sheet that each layer of the texture holds. */
  #sheetFingerprints = [];
  #areMipmapsDirty = false;
  #areCacheSlotsDirty = false;

  /**
   * `requestFrame()` is called when a texture has changed.
   *
   * @throws An `Error` if the browser has no WebGL 2.
   */
  constructor(canvas, requestFrame) {
    const gl = canvas.getContext("webgl2", { antialias: false });
    if (!gl) {
      throw new Error("The atlas needs WebGL 2, which this browser has switched off.");
    }
    this.#canvas = canvas;
    this.#gl = gl;
    this.#requestFrame = requestFrame;
    this.#program = createProgram(gl);
    gl.useProgram(this.#program);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);

    const onUpload = () => {
      this.#areCacheSlotsDirty = true;
      requestFrame();
    };
    this.#smallCache = new TextureCache(gl, {
      textureUnit: SMALL_CACHE_UNIT,
      slotSize: 128,
      getImageUrl: getThumbnailUrl,
      onUpload,
    });
    this.#largeCache = new TextureCache(gl, {
      textureUnit: LARGE_CACHE_UNIT,
      slotSize: 512,
      getImageUrl: (id) => getPictureUrl(id, 640),
      onUpload,
    });
    gl.uniform1i(this.#getUniformLocation("u_spriteSheets"), SPRITE_SHEET_UNIT);
    gl.uniform1i(this.#getUniformLocation("u_smallCache"), SMALL_CACHE_UNIT);
    gl.uniform1i(this.#getUniformLocation("u_largeCache"), LARGE_CACHE_UNIT);
    gl.uniform2f(
      this.#getUniformLocation("u_cacheSlotsPerRow"),
      this.#smallCache.slotsPerRow,
      this.#largeCache.slotsPerRow,
    );
  }

  #getUniformLocation(name) {
    return this.#gl.getUniformLocation(this.#program, name);
  }

  /** Uploads `componentCount` values per tile to the attribute `name`. A `Uint8Array` is normalised to 0 to 1. */
  setInstanceAttribute(name, values, componentCount) {
    const gl = this.#gl;
    const attributeLocation = gl.getAttribLocation(this.#program, name);
    const isBytes = values instanceof Uint8Array;
    this.#buffersByAttribute[name] ??= gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, this.#buffersByAttribute[name]);
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.DYNAMIC_DRAW);
    gl.enableVertexAttribArray(attributeLocation);
    gl.vertexAttribPointer(attributeLocation, componentCount, isBytes ? gl.UNSIGNED_BYTE : gl.FLOAT, isBytes, 0, 0);
    gl.vertexAttribDivisor(attributeLocation, 1);
  }

  /** Replaces the works, and resolves when every sprite sheet whose fingerprint changed has been uploaded. */
  async setAtlas(atlas) {
    const gl = this.#gl;
    if (atlas.sheets.length > this.#layerCount || atlas.cell_side !== this.#atlas?.cell_side) {
      this.#allocateSheetTexture(atlas);
    }
    this.#atlas = atlas;
    this.#areCacheSlotsDirty = true;
    gl.uniform1f(this.#getUniformLocation("u_spritesPerRow"), atlas.sheet_cells);
    gl.uniform1f(this.#getUniformLocation("u_spriteSize"), atlas.cell_side);
    this.setInstanceAttribute("a_aspectRatio", Float32Array.from(atlas.aspects), 1);

    const pendingLayers = [...atlas.sheets.keys()]
      .filter((layer) => this.#sheetFingerprints[layer] !== atlas.sheets[layer])
      .reverse();
    const workers = Array.from({ length: CONCURRENT_SHEET_REQUESTS }, () => this.#loadSheets(atlas, pendingLayers));
    await Promise.all(workers);
  }

  /** Replaces the texture array with an empty one that has a layer for each sprite sheet, and one spare. */
  #allocateSheetTexture(atlas) {
    const gl = this.#gl;
    const sheetSize = atlas.cell_side * atlas.sheet_cells;
    const levels = atlas.cell_side > MAX_UNMIPMAPPED_SPRITE_SIZE ? MIPMAP_LEVELS : 1;
    gl.activeTexture(gl.TEXTURE0 + SPRITE_SHEET_UNIT);
    gl.deleteTexture(this.#sheetTexture);
    this.#sheetTexture = gl.createTexture();
    this.#layerCount = atlas.sheets.length + 1;
    this.#sheetFingerprints = [];
    gl.bindTexture(gl.TEXTURE_2D_ARRAY, this.#sheetTexture);
    gl.texStorage3D(gl.TEXTURE_2D_ARRAY, levels, gl.RGBA8, sheetSize, sheetSize, this.#layerCount);
  }

  /** Uploads sheets from the shared stack `pendingLayers` until it is empty or another atlas has been set. */
  async #loadSheets(atlas, pendingLayers) {
    const gl = this.#gl;
    const sheetSize = atlas.cell_side * atlas.sheet_cells;
    while (pendingLayers.length > 0 && this.#atlas === atlas && !gl.isContextLost()) {
      const layer = pendingLayers.pop();
      const image = await fetchImageBitmap(buildApiUrl(`sheets/${layer}.jpg`, { stamp: atlas.sheets[layer] }));
      if (this.#atlas !== atlas) {
        return;
      }
      gl.activeTexture(gl.TEXTURE0 + SPRITE_SHEET_UNIT);
      gl.texSubImage3D(gl.TEXTURE_2D_ARRAY, 0, 0, 0, layer, sheetSize, sheetSize, 1, gl.RGBA, gl.UNSIGNED_BYTE, image);
      image.close();
      this.#sheetFingerprints[layer] = atlas.sheets[layer];
      this.#areMipmapsDirty = true;
      const isEndOfBatch = (layer + 1) % SHEETS_PER_REDRAW === 0;
      if (isEndOfBatch || atlas.sheets.length < SHEETS_PER_REDRAW || pendingLayers.length === 0) {
        this.#requestFrame();
      }
    }
  }

  /** Loads the levels of detail that `scale` needs for `visibleIds`, which are ordered by priority. */
  requestTextures(visibleIds, scale) {
    const tileSize = scale * devicePixelRatio;
    const needsSmallCache =
      tileSize > MAX_SPRITE_MAGNIFICATION * this.#atlas.cell_side && visibleIds.length < MAX_TILES_FOR_SMALL_CACHE;
    this.#smallCache.requestImages(needsSmallCache ? visibleIds : []);
    this.#largeCache.requestImages(tileSize > LARGE_CACHE_THRESHOLD ? visibleIds : []);
  }

  /** Draws one frame. `transitionProgress` runs from 0, at the start positions, to 1, at the end positions. */
  draw(camera, transitionProgress) {
    const gl = this.#gl;
    const canvas = this.#canvas;
    const width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) {
      canvas.width = width;
      canvas.height = height;
    }
    if (this.#areMipmapsDirty && this.#atlas.cell_side > MAX_UNMIPMAPPED_SPRITE_SIZE) {
      gl.activeTexture(gl.TEXTURE0 + SPRITE_SHEET_UNIT);
      gl.generateMipmap(gl.TEXTURE_2D_ARRAY);
    }
    if (this.#areCacheSlotsDirty) {
      this.#uploadCacheSlots();
    }
    this.#areMipmapsDirty = false;
    this.#areCacheSlotsDirty = false;

    gl.viewport(0, 0, width, height);
    gl.uniform2f(this.#getUniformLocation("u_cameraCenter"), camera.x, camera.y);
    gl.uniform2f(this.#getUniformLocation("u_resolution"), width, height);
    gl.uniform1f(this.#getUniformLocation("u_scale"), camera.scale * devicePixelRatio);
    gl.uniform1f(this.#getUniformLocation("u_transitionProgress"), transitionProgress);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, this.#atlas.ids.length);
  }

  #uploadCacheSlots() {
    const { ids, rowById } = this.#atlas;
    const slots = new Float32Array(2 * ids.length).fill(-1);
    for (const [cacheIndex, cache] of [this.#smallCache, this.#largeCache].entries()) {
      for (const [id, slot] of cache.slotById) {
        slots[2 * rowById.get(id) + cacheIndex] = slot;
      }
    }
    this.setInstanceAttribute("a_cacheSlots", slots, 2);
  }

  /** Empties the load queues and releases the WebGL context. */
  dispose() {
    this.#smallCache.requestImages([]);
    this.#largeCache.requestImages([]);
    this.#gl.getExtension("WEBGL_lose_context")?.loseContext();
  }
}
