// The atlas query: parsing it from the URL, serialising it, and finding the works that match it.
//
// A query has the URL's parameters as strings: the search text `q` and its scope `within`, the years `from` and `to`,
// `set`, `layout`, `colour`, the work to `show`, and the camera's `x`, `y` and scale `z`. It also has `filters`, a Map
// from a facet's key to its selected values, which the URL holds as pairs of `filter` and `is` parameters.

import { fetchJson, requestJson, site } from "../api.js";
import { normalizeSearchText } from "../format.js";
import { ensureTextModel } from "../jobs.js";
import { buildRouteUrl } from "../widgets.js";
import { loadFacet } from "./facets.js";

/** Returns the query that the `URLSearchParams` describe. */
export function parseAtlasQuery(searchParams) {
  const { filter: _facetKey, is: _facetValue, ...parameters } = Object.fromEntries(searchParams);
  const values = searchParams.getAll("is");
  const filters = new Map();
  for (const [index, facetKey] of searchParams.getAll("filter").entries()) {
    const selectedValues = filters.get(facetKey) ?? [];
    if (values[index]) {
      selectedValues.push(values[index]);
    }
    filters.set(facetKey, selectedValues);
  }
  return { ...parameters, filters };
}

/** Returns the hash URL for a query, without its empty parameters. */
export function buildAtlasUrl({ filters, ...parameters }) {
  const entries = Object.entries(parameters).filter(([, value]) => value);
  for (const [facetKey, selectedValues] of filters) {
    // A filter with no selected value is written with an empty one, so that it stays in the panel.
    for (const value of selectedValues.length > 0 ? selectedValues : [""]) {
      entries.push(["filter", facetKey], ["is", value]);
    }
  }
  return buildRouteUrl("atlas", entries).replace(/\?$/, "");
}

/** Returns whether the query restricts the works by year, set or facet value. */
export function hasActiveFilters({ filters, from, to, set }) {
  return Boolean(from || to || set) || [...filters.values()].some((values) => values.length > 0);
}

/** Returns the query changes that remove every filter. */
export function createEmptyFilters() {
  return { filters: new Map(), from: "", to: "", set: "" };
}

/** Returns the query changes that select or deselect `value` in the filter on `facetKey`. */
export function toggleFilterValue({ filters }, facetKey, value, isSelected) {
  const values = (filters.get(facetKey) ?? []).filter((other) => other !== value);
  if (isSelected) {
    values.push(value);
  }
  return { filters: new Map(filters).set(facetKey, values) };
}

/** Returns whether `q` is matched against the catalogue's text. Otherwise it is a semantic search of the images. */
export function isCatalogueSearch(query) {
  return Boolean(site.published || query.within);
}

/** Returns the embedding space that a layout key such as "space:style" names, or undefined for any other layout. */
export function getLayoutSpace(layoutKey) {
  return layoutKey?.startsWith("space:") ? layoutKey.slice("space:".length) : undefined;
}

/**
 * Finds the works that match `query`. Filters are combined with AND, and the values of one filter with OR.
 *
 * @returns The `atlas`, the matching `rows`, whether they are in order of relevance (`isRanked`), and the `facets` of
 * the filters, each with its counted `options`.
 */
export async function runAtlasQuery(atlas, query) {
  const facets = await Promise.all([...query.filters.keys()].map((facetKey) => loadFacet(atlas, facetKey)));
  const predicates = facets.map((facet) => createFacetPredicate(facet, query.filters.get(facet.key)));
  let candidateRows = filterByYearsAndSet(atlas, query);
  if (query.q && isCatalogueSearch(query)) {
    candidateRows = await searchCatalogue(atlas, query.q, candidateRows);
  }
  const applyFacetFilters = (ignoredIndex) =>
    candidateRows.filter((row) => predicates.every((predicate, index) => index === ignoredIndex || predicate(row)));

  let rows = applyFacetFilters();
  if (query.q && !isCatalogueSearch(query)) {
    rows = await searchImages(atlas, query.q, rows);
  }
  // An option's count is the number of works that selecting it would show, so its own facet's filter is ignored.
  const countedFacets = facets.map((facet, index) => ({
    ...facet,
    options: countOptions(facet, applyFacetFilters(index)),
  }));
  return { atlas, rows, isRanked: Boolean(query.q), facets: countedFacets };
}

function createFacetPredicate({ values, codes, getListItems }, selectedValues) {
  const selected = new Set(selectedValues);
  const matchesByCode = values.map(
    (value, code) => selected.has(value) || getListItems(code).some((item) => selected.has(item)),
  );
  return (row) => selected.size === 0 || matchesByCode[codes[row]];
}

function filterByYearsAndSet(atlas, { from, to, set }) {
  let rows = [...atlas.ids.keys()];
  if (from || to) {
    rows = rows.filter((row) => overlapsYearRange(atlas, row, from, to));
  }
  if (set) {
    const memberIds = new Set(atlas.sets.get(set));
    rows = rows.filter((row) => memberIds.has(atlas.ids[row]));
  }
  return rows;
}

/** Returns whether the work's date allows any year between `from` and `to`. An undated work never matches. */
function overlapsYearRange(atlas, row, from, to) {
  const firstYear = atlas.first_years?.[row];
  const lastYear = atlas.last_years?.[row];
  if (firstYear == null && lastYear == null) {
    return false;
  }
  const endsTooEarly = from && (lastYear ?? Infinity) < Number(from);
  const startsTooLate = to && (firstYear ?? -Infinity) > Number(to);
  return !endsTooEarly && !startsTooLate;
}

/** Returns `{ value, count, qualifierCounts }` for each value of the facet, counted over `rows`. */
function countOptions({ codes, rankedCodes, getListItems, ordered, qualifiers }, rows) {
  const optionsByValue = new Map(
    rankedCodes.flatMap(getListItems).map((value) => [value, { value, count: 0, qualifierCounts: new Map() }]),
  );
  for (const row of rows) {
    if (codes[row] < 0) {
      continue;
    }
    const qualifierCode = qualifiers?.codes[row];
    const qualifier = qualifierCode > 0 ? qualifiers.values[qualifierCode] : null;
    for (const value of getListItems(codes[row])) {
      incrementOption(optionsByValue.get(value), qualifier);
    }
  }
  const options = [...optionsByValue.values()];
  return ordered ? options : options.sort((a, b) => b.count - a.count);
}

function incrementOption(option, qualifier) {
  option.count++;
  if (qualifier) {
    option.qualifierCounts.set(qualifier, (option.qualifierCounts.get(qualifier) ?? 0) + 1);
  }
}

/** Returns the `candidateRows` whose catalogue record matches `text`. A published site searches in the browser. */
async function searchCatalogue(atlas, text, candidateRows) {
  if (!site.published) {
    return convertIdsToRows(atlas, await fetchJson("find", { text }), candidateRows);
  }
  const columns = await Promise.all(atlas.columns.map((column) => loadFacet(atlas, `column:${column}`)));
  const terms = normalizeSearchText(text).split(/\s+/);
  return candidateRows.filter((row) => {
    const recordText = normalizeSearchText(columns.map(({ values, codes }) => values[codes[row]] ?? "").join(" "));
    return terms.every((term) => recordText.includes(term));
  });
}

/** Returns the `candidateRows` whose images are most similar to `text`, the best first. */
async function searchImages(atlas, text, candidateRows) {
  await ensureTextModel();
  const candidateIds = candidateRows.length < atlas.ids.length ? candidateRows.map((row) => atlas.ids[row]) : null;
  const ids = await requestJson("POST", "search", { text, only: candidateIds });
  return convertIdsToRows(atlas, ids, candidateRows);
}

/** Returns the rows of `ids` in the same order, without those that are not in `candidateRows`. */
function convertIdsToRows(atlas, ids, candidateRows) {
  const allowedRows = new Set(candidateRows);
  return ids.map((id) => atlas.rowById.get(id)).filter((row) => allowedRows.has(row));
}
