// The filter panel: a range of years, a saved set, and any number of facet filters.

import { renderButton, renderCheckbox, renderField, renderSelect } from "../controls.js";
import { h } from "../dom.js";
import { formatNumber, normalizeSearchText } from "../format.js";
import { listFacetOptions } from "./facets.js";
import { createEmptyFilters, toggleFilterValue } from "./query.js";
import { saveSet } from "./results.js";

const INITIAL_OPTION_LIMIT = 8;
const OPTION_LIMIT_INCREMENT = 200;

/** Renders the filter panel. `result` comes from `runAtlasQuery`, and is undefined until that has resolved. */
export function renderFilterPanel(context, result) {
  const { component, atlas, query, updateQuery } = context;
  const unusedFacetOptions = listFacetOptions(atlas).filter(([facetKey]) => !query.filters.has(facetKey));
  const addFilter = (facetKey) => updateQuery({ filters: new Map(query.filters).set(facetKey, []) });
  const selectAllMatches = () => component.setState({ selectedIds: result.rows.map((row) => result.atlas.ids[row]) });
  return h(
    "section.filters",
    { ariaLabel: "Filters" },
    renderSelect([["", "Add a filter…"], ...unusedFacetOptions], "", addFilter, { ariaLabel: "Add a filter" }),
    (atlas.years || query.from || query.to) &&
      h("div.years", {}, renderYearField(context, "from", "From"), renderYearField(context, "to", "To")),
    renderSetFilter(context),
    result?.facets.filter((facet) => query.filters.has(facet.key)).map((facet) => renderFacetFilter(context, facet)),
    h(
      "div.row",
      {},
      result && renderButton("Select all that are shown", selectAllMatches),
      renderButton("Clear filters", () => updateQuery(createEmptyFilters()), ".quiet"),
    ),
  );
}

function renderYearField({ query, updateQuery }, parameter, label) {
  const oninput = ({ target: input }) => {
    if (!input.validity.badInput) {
      updateQuery({ [parameter]: input.value });
    }
  };
  return renderField(
    label,
    h("input", { type: "number", value: query[parameter], ariaLabel: `${label} year`, oninput }),
  );
}

function renderSetFilter({ atlas, query, updateQuery }) {
  const setNames = new Set([...atlas.sets.keys(), query.set].filter(Boolean));
  if (setNames.size === 0) {
    return null;
  }
  const deleteSet = async () => {
    await saveSet(query.set, []);
    updateQuery({ set: "" });
  };
  return h(
    "div.row",
    {},
    renderField(
      "Set",
      renderSelect([["", "Any"], ...setNames], query.set ?? "", (set) => updateQuery({ set })),
    ),
    atlas.sets.has(query.set) && renderButton("Delete this set", deleteSet, ".quiet"),
  );
}

function renderFacetFilter(context, { key, label, options, isMissing }) {
  const { component, query, updateQuery } = context;
  const stateKey = `filter ${key}`;
  const { searchText = "", limit = INITIAL_OPTION_LIMIT } = component.state[stateKey] ?? {};
  const setFilterState = (changes) => component.setState({ [stateKey]: { searchText, limit, ...changes } });
  const showMore = () => setFilterState({ limit: limit + OPTION_LIMIT_INCREMENT });
  const removeFilter = () => {
    const filters = new Map(query.filters);
    filters.delete(key);
    updateQuery({ filters });
  };

  const matchingOptions = component.memoize(`options ${key}`, [options, searchText], () =>
    searchOptions(options, searchText),
  );
  const visibleOptions = appendSelectedOptions(matchingOptions.slice(0, limit), options, query.filters.get(key));
  return h(
    "div.filter",
    { key, role: "group", ariaLabel: label },
    h(
      "div.row.spread",
      {},
      h("h2", {}, label),
      renderButton("✕", removeFilter, ".quiet", { ariaLabel: `Remove the filter ${label}` }),
    ),
    isMissing && h("p.fault", {}, "The collection has no such column."),
    options.length > INITIAL_OPTION_LIMIT &&
      h("input", {
        type: "search",
        value: searchText,
        oninput: (event) => setFilterState({ searchText: event.target.value }),
        placeholder: "Find",
        ariaLabel: `Find in ${label}`,
      }),
    visibleOptions.map((option) => renderOption(context, key, option)),
    matchingOptions.length > limit &&
      renderButton(`${formatNumber(matchingOptions.length - limit)} more`, showMore, ".quiet"),
  );
}

/** Returns the `options` that have at least one work and whose value contains `searchText`. */
function searchOptions(options, searchText) {
  const term = normalizeSearchText(searchText.trim());
  return options.filter(({ value, count }) => count > 0 && normalizeSearchText(value).includes(term));
}

/** Extends `listedOptions` with the `selectedValues` that it lacks, even those that no work has. */
function appendSelectedOptions(listedOptions, allOptions, selectedValues) {
  const unlistedOptions = selectedValues
    .filter((value) => !listedOptions.some((option) => option.value === value))
    .map(
      (value) => allOptions.find((option) => option.value === value) ?? { value, count: 0, qualifierCounts: new Map() },
    );
  return [...listedOptions, ...unlistedOptions];
}

function renderOption({ query, updateQuery }, facetKey, { value, count, qualifierCounts }) {
  const label = [h("span", {}, value), h("small", {}, formatNumber(count))];
  const handleChange = (isSelected) => updateQuery(toggleFilterValue(query, facetKey, value, isSelected));
  const breakdown = [...qualifierCounts].map(([qualifier, workCount]) => `${formatNumber(workCount)} ${qualifier}`);
  return h(
    "div",
    { key: value },
    renderCheckbox(label, query.filters.get(facetKey).includes(value), handleChange),
    h("div.small.qualified", {}, breakdown.length > 0 && "of which ", breakdown.join(", ")),
  );
}
