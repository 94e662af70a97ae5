// Labels for regions of the map, each with the dominant predicted style of the region.

const MAX_LABELED_SCALE = 150;
const TARGET_CELL_PIXELS = 130;
const MIN_STYLE_FRACTION = 0.4;
const MIN_STYLE_COUNT = 3;
const LABEL_WIDTH_PIXELS = 165;
const LABEL_HEIGHT_PIXELS = 44;
/** The minimum distance between two labels with the same text. */
const MIN_REPEAT_DISTANCE_PIXELS = 480;

/** Returns non-overlapping labels `{ text, x, y }`, in world coordinates, for the works in `rows` at `scale`. */
export function computeRegionLabels(atlas, positions, rows, scale) {
  if (scale > MAX_LABELED_SCALE) {
    return [];
  }
  // The cell size is rounded to a power of two, so that small zooms do not move the labels.
  const cellSize = Math.max(3, 2 ** Math.round(Math.log2(TARGET_CELL_PIXELS / scale)));
  const candidates = tallyStylesByCell(atlas, positions, rows, cellSize).flatMap((cell) => {
    const minCount = Math.max(MIN_STYLE_COUNT, MIN_STYLE_FRACTION * cell.count, cellSize ** 2 / 16);
    return cell.tallies.filter((tally) => tally.count >= minCount);
  });
  candidates.sort((a, b) => b.count - a.count);

  const labels = [];
  for (const { styleCode, count, sumX, sumY } of candidates) {
    const label = { text: atlas.style_names[styleCode], x: sumX / count, y: Math.floor(sumY / count) + 0.5 };
    if (!labels.some((other) => doLabelsCollide(label, other, scale))) {
      labels.push(label);
    }
  }
  return labels;
}

/** Bins `rows` into square cells. Each cell has a `count`, and a sparse array of `tallies` indexed by style code. */
function tallyStylesByCell(atlas, positions, rows, cellSize) {
  const cells = new Map();
  for (const row of rows) {
    const x = positions[2 * row];
    const y = positions[2 * row + 1];
    const cellKey = Math.floor(x / cellSize) * 65536 + Math.floor(y / cellSize);
    if (!cells.has(cellKey)) {
      cells.set(cellKey, { count: 0, tallies: [] });
    }
    const cell = cells.get(cellKey);
    const styleCode = atlas.styles[row];
    cell.tallies[styleCode] ??= { styleCode, count: 0, sumX: 0, sumY: 0 };
    const tally = cell.tallies[styleCode];
    cell.count++;
    tally.count++;
    tally.sumX += x;
    tally.sumY += y;
  }
  return [...cells.values()];
}

function doLabelsCollide(first, second, scale) {
  const distanceX = Math.abs(second.x - first.x) * scale;
  const distanceY = Math.abs(second.y - first.y) * scale;
  const overlaps = distanceX < LABEL_WIDTH_PIXELS && distanceY < LABEL_HEIGHT_PIXELS;
  const repeatsNearby = first.text === second.text && Math.hypot(distanceX, distanceY) < MIN_REPEAT_DISTANCE_PIXELS;
  return overlaps || repeatsNearby;
}
