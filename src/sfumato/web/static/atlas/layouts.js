// Layouts, which assign each work a cell of an integer grid.
// A layout has `positions`, with an x and a y for each row and NaN for omitted works. It also has either `hasRegions`,
// if the map is to label regions by style, or `axisLabels`.

import { clamp } from "../math.js";

const TARGET_ASPECT_RATIO = 1.75;
const EMBEDDING_SCALE_X = 1.02;
const EMBEDDING_SCALE_Y = 0.74;
const PERIOD_LENGTHS = [1, 2, 5, 10, 20, 25, 50, 100, 250];
const MAX_PERIOD_LENGTH = 1000;
const MAX_PERIOD_COUNT = 28;

function createEmptyPositions(atlas) {
  return new Float32Array(2 * atlas.ids.length).fill(NaN);
}

/** Packs the coordinates of a cell, each from -16384 to 16383, into one integer. */
function getCellKey(x, y) {
  return (x + 16384) * 32768 + y + 16384;
}

/**
 * Snaps each work to the free cell that is nearest to its two-dimensional embedding `x` and `y`.
 * Works are assigned in the order of `ids`, so appending works does not move the earlier ones.
 */
export function computeEmbeddingLayout(atlas, { ids, x, y }) {
  const positions = createEmptyPositions(atlas);
  const offsets = listOffsetsByDistance(Math.ceil(Math.sqrt(ids.length / Math.PI)) + 2);
  const occupiedCells = new Set();
  // The search from a target cell resumes at the offset where the previous search from that cell ended.
  const resumeIndexByTarget = new Map();
  for (const [index, id] of ids.entries()) {
    const row = atlas.rowById.get(id);
    if (row === undefined) {
      continue;
    }
    const targetX = Math.round(x[index] * EMBEDDING_SCALE_X);
    const targetY = Math.round(y[index] * EMBEDDING_SCALE_Y);
    const targetKey = getCellKey(targetX, targetY);
    let offsetIndex = resumeIndexByTarget.get(targetKey) ?? 0;
    while (occupiedCells.has(getCellKey(targetX + offsets[offsetIndex], targetY + offsets[offsetIndex + 1]))) {
      offsetIndex += 2;
    }
    resumeIndexByTarget.set(targetKey, offsetIndex);
    const cellX = targetX + offsets[offsetIndex];
    const cellY = targetY + offsets[offsetIndex + 1];
    positions.set([cellX, cellY], 2 * row);
    occupiedCells.add(getCellKey(cellX, cellY));
  }
  return { positions, hasRegions: true };
}

/** Returns the interleaved x and y offsets of the cells up to `radius` away on each axis, the nearest first. */
function listOffsetsByDistance(radius) {
  const offsets = [];
  for (let x = -radius; x <= radius; x++) {
    for (let y = -radius; y <= radius; y++) {
      offsets.push({ x, y, squaredDistance: x * x + y * y });
    }
  }
  offsets.sort((a, b) => a.squaredDistance - b.squaredDistance);
  return Int32Array.from(offsets.flatMap(({ x, y }) => [x, y]));
}

/** Arranges `rows` in a grid, in row-major order. */
export function computeGridLayout(atlas, rows) {
  const positions = createEmptyPositions(atlas);
  const columnCount = Math.ceil(Math.sqrt(rows.length * TARGET_ASPECT_RATIO));
  for (const [index, row] of rows.entries()) {
    positions.set([index % columnCount, Math.floor(index / columnCount)], 2 * row);
  }
  return { positions, hasRegions: true };
}

/** Arranges `rows` as a histogram by period, with extra bins for early and late outliers and for undated works. */
export function computeDateLayout(atlas, rows) {
  const sortedYears = rows
    .map((row) => atlas.years[row])
    .filter((year) => year !== null)
    .sort((a, b) => a - b);
  const getQuantile = (fraction) => sortedYears[Math.floor(fraction * sortedYears.length)] ?? 0;
  const startYear = getQuantile(0.002);
  const endYear = getQuantile(0.998);
  const periodLength =
    PERIOD_LENGTHS.find((length) => (endYear - startYear) / length < MAX_PERIOD_COUNT) ?? MAX_PERIOD_LENGTH;
  const firstBin = Math.floor(startYear / periodLength);
  const lastBin = Math.floor(endYear / periodLength);
  const earlierBin = firstBin - 1;
  const laterBin = lastBin + 1;
  const undatedBin = lastBin + 2;

  const rowsByBin = Map.groupBy(rows, (row) => {
    const year = atlas.years[row];
    return year === null ? undatedBin : clamp(Math.floor(year / periodLength), earlierBin, laterBin);
  });
  const extraBinLabels = { [earlierBin]: "Earlier", [laterBin]: "Later", [undatedBin]: "Undated" };
  const getBinLabel = (bin) => extraBinLabels[bin] ?? `${bin * periodLength}`;
  return computeHistogramLayout(atlas, rowsByBin, firstBin, lastBin, getBinLabel);
}

/** Arranges `rows` as a histogram by the values of a facet, with a last bin for works that have no value. */
export function computeFacetLayout(atlas, rows, { values, codes }) {
  const rowsByBin = Map.groupBy(rows, (row) => (codes[row] < 0 ? values.length : codes[row]));
  return computeHistogramLayout(atlas, rowsByBin, 0, values.length - 1, (bin) => values[bin] ?? "Not said");
}

/** Stacks each bin's rows upwards in a bar. `firstBin` and `lastBin` are the regular bins, which set the bar width. */
function computeHistogramLayout(atlas, rowsByBin, firstBin, lastBin, getBinLabel) {
  const positions = createEmptyPositions(atlas);
  const maxBinSize = Math.max(1, ...[...rowsByBin.values()].map((rows) => rows.length));
  const barWidth = Math.max(1, Math.round(Math.sqrt((maxBinSize * TARGET_ASPECT_RATIO) / (lastBin - firstBin + 2))));
  const axisLabels = [];
  for (const bin of [...rowsByBin.keys()].sort((a, b) => a - b)) {
    const left = (bin - firstBin) * (barWidth + 1);
    for (const [index, row] of rowsByBin.get(bin).entries()) {
      positions.set([left + (index % barWidth), -Math.floor(index / barWidth)], 2 * row);
    }
    axisLabels.push({ text: getBinLabel(bin), x: left + (barWidth - 1) / 2, y: 0.5, isAxis: true });
  }
  return { positions, axisLabels };
}
