// The GLSL source of the tile program. Each instance is one work, drawn as a quad with no vertex buffer.

import { CACHE_TEXTURE_SIZE } from "./texture-cache.js";

/** Positions the quad of a tile, and passes on where its image is stored in each texture. */
export const VERTEX_SHADER_SOURCE = `#version 300 es
in vec2 a_startPosition;  // World coordinates at the start of the layout transition.
in vec2 a_endPosition;
in float a_aspectRatio;
in vec2 a_cacheSlots;     // The slots in the small and the large texture cache, or -1.
in vec4 a_tint;
in float a_opacity;

uniform vec2 u_cameraCenter;
uniform vec2 u_resolution;
uniform float u_scale;    // The side of a tile in device pixels.
uniform float u_transitionProgress;
uniform float u_spritesPerRow;

out vec2 v_uv;
flat out vec2 v_size;
flat out vec2 v_cacheSlots;
flat out vec3 v_sprite;   // The column, row and layer in the sprite sheets.
flat out vec4 v_tint;
flat out float v_opacity;

void main() {
  v_uv = vec2(gl_VertexID & 1, gl_VertexID >> 1);

  // Small tiles are square and touch, as in a mosaic. Large tiles have the aspect ratio of their picture.
  float aspectBlend = smoothstep(14.0, 44.0, u_scale);
  vec2 fittedSize = 0.92 * min(vec2(a_aspectRatio, 1.0 / a_aspectRatio), 1.0);
  v_size = max(u_scale * mix(vec2(1.0), fittedSize, aspectBlend), 1.5);

  vec2 worldPosition = mix(a_startPosition, a_endPosition, u_transitionProgress);
  vec2 screenPosition = (worldPosition - u_cameraCenter) * u_scale + (v_uv - 0.5) * v_size;
  if (a_opacity > 0.0) {
    gl_Position = vec4(screenPosition / u_resolution * vec2(2.0, -2.0), 0.0, 1.0);
  } else {
    gl_Position = vec4(2.0, 2.0, 2.0, 1.0);  // Outside the clip volume.
  }

  int columns = int(u_spritesPerRow);
  v_sprite = vec3(gl_InstanceID % columns, gl_InstanceID / columns % columns, gl_InstanceID / (columns * columns));
  v_cacheSlots = a_cacheSlots;
  v_tint = a_tint;
  v_opacity = a_opacity;
}`;

/** Samples the best loaded resolution for the tile's size, and applies the tint. The output is premultiplied. */
export const FRAGMENT_SHADER_SOURCE = `#version 300 es
precision highp float;
precision highp sampler2DArray;

const float CACHE_TEXTURE_SIZE = float(${CACHE_TEXTURE_SIZE});
const vec3 PLACEHOLDER_COLOR = vec3(0.55, 0.53, 0.5);

in vec2 v_uv;
flat in vec2 v_size;
flat in vec2 v_cacheSlots;
flat in vec3 v_sprite;
flat in vec4 v_tint;
flat in float v_opacity;

uniform sampler2DArray u_spriteSheets;
uniform sampler2D u_smallCache;
uniform sampler2D u_largeCache;
uniform float u_spritesPerRow;
uniform float u_spriteSize;
uniform vec2 u_cacheSlotsPerRow;

out vec4 outColor;

// Insets the coordinates by half a texel, so that linear filtering does not sample the adjacent image.
vec2 getInsetUv(float imageSize) {
  return clamp(v_uv, 0.5 / imageSize, 1.0 - 0.5 / imageSize);
}

vec2 getCacheUv(float slot, float slotsPerRow) {
  vec2 cell = vec2(mod(slot, slotsPerRow), floor((slot + 0.5) / slotsPerRow));
  return (cell + getInsetUv(CACHE_TEXTURE_SIZE / slotsPerRow)) / slotsPerRow;
}

vec4 sampleTile() {
  float halfPerimeter = v_size.x + v_size.y;
  if (v_cacheSlots.y >= 0.0 && halfPerimeter > 260.0) {
    return texture(u_largeCache, getCacheUv(v_cacheSlots.y, u_cacheSlotsPerRow.y));
  }
  if (v_cacheSlots.x >= 0.0 && halfPerimeter > 2.0 * u_spriteSize) {
    return texture(u_smallCache, getCacheUv(v_cacheSlots.x, u_cacheSlotsPerRow.x));
  }
  return texture(u_spriteSheets, vec3((v_sprite.xy + getInsetUv(u_spriteSize)) / u_spritesPerRow, v_sprite.z));
}

void main() {
  vec4 texel = sampleTile();
  vec3 imageColor = mix(PLACEHOLDER_COLOR, texel.rgb, texel.a);

  // The tint fills a small tile, and only outlines a large one.
  vec2 edgeDistance = min(v_uv, 1.0 - v_uv) * v_size;
  float longerSide = max(v_size.x, v_size.y);
  float borderWidth = min(1.5 + longerSide * 0.03, 5.0);
  float borderWeight = float(min(edgeDistance.x, edgeDistance.y) < borderWidth);
  float fillWeight = 0.85 - 0.85 * smoothstep(10.0, 30.0, longerSide);
  outColor = vec4(mix(imageColor, v_tint.rgb, v_tint.a * max(borderWeight, fillWeight)), 1.0) * v_opacity;
}`;
