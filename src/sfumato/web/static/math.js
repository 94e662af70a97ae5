// Numeric helpers.

/** Returns `value` limited to the range from `min` to `max`. */
export function clamp(value, min, max) {
  return Math.max(min, Math.min(max, value));
}
