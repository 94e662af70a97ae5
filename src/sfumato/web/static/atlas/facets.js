// Facets: the categorical attributes that works can be coloured, filtered and arranged by.
// A facet is dictionary-encoded: `codes[row]` is an index into `values`, or -1 if the work has no value.

import { fetchJson } from "../api.js";
import { formatColumnName } from "../format.js";

const CATEGORICAL_PALETTE = [
  "#d1495b",
  "#2e86ab",
  "#edae49",
  "#4c9f70",
  "#8e6bbf",
  "#f07f3c",
  "#3fc1c0",
  "#e58fb8",
  "#a3b12f",
  "#7a5240",
  "#274c9b",
  "#9aa5b1",
];
const SEQUENTIAL_PALETTE = ["#3b2a70", "#33608d", "#21918c", "#4fbf6b", "#b5de2b", "#fde725"];
const OTHER_VALUE_RGBA = [150, 145, 136, 200];
const SELECTION_RGBA = [255, 196, 40, 255];

/**
 * Returns `{ key, label, load }` for each facet of `atlas`. The `key` identifies the facet in URLs. `load()` returns
 * `{ values, codes }` or a promise of that, with `ordered` set if the values take the sequential palette.
 */
function listFacetDefinitions(atlas) {
  const definitions = [];
  const addFacet = (key, label, load) => definitions.push({ key, label, load });
  addFacet("style", "Predicted style or kind", () => ({ values: atlas.style_names, codes: atlas.styles }));
  if (atlas.years) {
    addFacet("date", "Period", () => binYears(atlas.years));
  }
  for (const [index, column] of atlas.columns.entries()) {
    addFacet(`column:${column}`, formatColumnName(column), () => fetchFacetData(atlas, `columns/${index}.json`));
  }
  if (atlas.columns.includes("artist")) {
    addFacet("qualifier", "Artist's qualifier", async () => {
      const artistFacet = await loadFacet(atlas, "column:artist");
      return artistFacet.qualifiers;
    });
  }
  for (const model of atlas.classifiers ?? []) {
    addFacet(`model:${model}`, `Predicted by ${model}`, () =>
      fetchFacetData(atlas, `opinions/${encodeURIComponent(model)}.json`),
    );
  }
  for (const [trait, label] of Object.entries(atlas.traits ?? {})) {
    addFacet(`trait:${trait}`, `Trait: ${label}`, () => fetchFacetData(atlas, `traits/${trait}.json`));
  }
  return definitions;
}

/** Defines a facet for a `key` that the collection lacks. It has no values, so no work matches a filter on it. */
function defineMissingFacet(atlas, key) {
  return {
    key,
    label: key.replace(/^\w+:/, ""),
    load: () => ({ values: [], codes: createEmptyCodes(atlas), isMissing: true }),
  };
}

function createEmptyCodes(atlas) {
  return new Int32Array(atlas.ids.length).fill(-1);
}

/** Returns a `[key, label]` pair for each facet of `atlas`, as options for `renderSelect`. */
export function listFacetOptions(atlas) {
  return listFacetDefinitions(atlas).map(({ key, label }) => [key, label]);
}

/** Returns a promise of the facet `key` with the fields of `summarizeFacet`. It is cached unless it rejects. */
export function loadFacet(atlas, key) {
  if (!atlas.facetCache.has(key)) {
    const { label, load } =
      listFacetDefinitions(atlas).find((definition) => definition.key === key) ?? defineMissingFacet(atlas, key);
    const facetPromise = Promise.resolve(load()).then((data) => summarizeFacet({ ...data, key, label }));
    atlas.facetCache.set(key, facetPromise);
  }
  return atlas.facetCache.get(key).catch((error) => {
    atlas.facetCache.delete(key);
    throw error;
  });
}

/** Fetches a dictionary-encoded column, and reorders its codes to match the rows of `atlas`. */
async function fetchFacetData(atlas, path) {
  const { ids, qualifiers, ...column } = await fetchJson(path);
  const alignToRows = (data) => {
    const codes = createEmptyCodes(atlas);
    for (const [index, id] of ids.entries()) {
      codes[atlas.rowById.get(id)] = data.codes[index];
    }
    return { ...data, codes };
  };
  return { ...alignToRows(column), qualifiers: qualifiers && alignToRows(qualifiers) };
}

/** Bins `years` at rounded quantiles, into at most one period for each colour of the sequential palette. */
function binYears(years) {
  const boundaries = computePeriodBoundaries(years);
  const values = boundaries.map((start, index) => {
    const nextStart = boundaries[index + 1];
    return nextStart ? `${start}–${nextStart - 1}` : `From ${start}`;
  });
  if (boundaries.length > 0) {
    values.unshift(`Before ${boundaries[0]}`);
  }
  const codes = years.map((year) => (year === null ? -1 : boundaries.filter((start) => start <= year).length));
  return { values, codes, ordered: true };
}

function computePeriodBoundaries(years) {
  const sortedYears = years.filter((year) => year !== null).sort((a, b) => a - b);
  if (sortedYears.length === 0) {
    return [];
  }
  const step = getRoundingStep(sortedYears.at(-1) - sortedYears[0]);
  const binCount = SEQUENTIAL_PALETTE.length;
  const boundaries = new Set();
  for (let bin = 1; bin < binCount; bin++) {
    const quantile = sortedYears[Math.floor((bin * sortedYears.length) / binCount)];
    boundaries.add(Math.round(quantile / step) * step);
  }
  return [...boundaries];
}

function getRoundingStep(yearSpan) {
  if (yearSpan > 200) {
    return 25;
  }
  return yearSpan > 40 ? 5 : 1;
}

/**
 * Returns `facet` with `counts` by code, the `rankedCodes` that occur, `colorsByCode` for the first of those, and
 * `getListItems(code)`, which splits a value that lists several items so that a filter can offer each of them.
 */
function summarizeFacet(facet) {
  const { values, codes, ordered, lists = {} } = facet;
  const counts = new Int32Array(values.length);
  for (const code of codes) {
    counts[code]++;
  }
  const rankedCodes = [...values.keys()].filter((code) => counts[code] > 0);
  if (!ordered) {
    rankedCodes.sort((a, b) => counts[b] - counts[a]);
  }
  const palette = ordered ? SEQUENTIAL_PALETTE : CATEGORICAL_PALETTE;
  const colorsByCode = new Map(
    rankedCodes.slice(0, CATEGORICAL_PALETTE.length).map((code, rank) => [code, palette[rank]]),
  );
  const getListItems = (code) => lists[code] ?? [values[code]];
  return { ...facet, counts, rankedCodes, colorsByCode, getListItems };
}

/** Returns four RGBA bytes for each row: the selection colour, its colour in `colorFacet`, or else transparent. */
export function computeTints(rowCount, colorFacet, selectedRows) {
  const tints = new Uint8Array(4 * rowCount);
  if (colorFacet) {
    const rgbaByCode = new Map([...colorFacet.colorsByCode].map(([code, color]) => [code, parseHexColor(color)]));
    for (const [row, code] of colorFacet.codes.entries()) {
      tints.set(rgbaByCode.get(code) ?? OTHER_VALUE_RGBA, 4 * row);
    }
  }
  for (const row of selectedRows) {
    tints.set(SELECTION_RGBA, 4 * row);
  }
  return tints;
}

/** Converts "#rrggbb" to opaque RGBA bytes. */
function parseHexColor(color) {
  const rgb = [1, 3, 5].map((offset) => Number.parseInt(color.slice(offset, offset + 2), 16));
  return [...rgb, 255];
}
