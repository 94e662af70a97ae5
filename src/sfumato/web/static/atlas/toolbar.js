// The toolbar above the map, and the colour legend. Their controls change the query, which the URL holds.

import { site, uploadFile } from "../api.js";
import { renderField, renderFileButton, renderForm, renderSelect, renderToggle } from "../controls.js";
import { h } from "../dom.js";
import { formatNumber, formatSpaceName } from "../format.js";
import { listFacetOptions } from "./facets.js";
import { getLayoutSpace, isCatalogueSearch, toggleFilterValue } from "./query.js";

const SEARCH_SCOPES = [
  ["", "What it shows"],
  ["records", "In the catalogue"],
];

/** Renders the search box and the view options. On a narrow viewport, the View button expands the options. */
export function renderToolbar(context) {
  const { component } = context;
  const { isFilterPanelOpen, areOptionsOpen } = component.state;
  return h(
    "div.toolbar.row",
    {},
    renderSearchForm(context),
    renderToggle(
      "Filter",
      isFilterPanelOpen,
      (isOpen) => component.setState({ isFilterPanelOpen: isOpen, areOptionsOpen: false }),
      ".narrow",
    ),
    renderToggle(
      "View",
      areOptionsOpen,
      (isOpen) => component.setState({ areOptionsOpen: isOpen, isFilterPanelOpen: false }),
      ".narrow",
    ),
    renderViewOptions(context),
  );
}

function getSearchText({ component, query }) {
  return component.state.searchText ?? query.q ?? "";
}

function submitSearch(context, queryChanges) {
  // A new token repeats the search even if the text is unchanged, so that a failed search can be retried.
  context.component.setState({ searchToken: Symbol() });
  context.updateQuery({ q: getSearchText(context).trim(), ...queryChanges });
}

function renderSearchForm(context) {
  const { component, query, updateQuery } = context;
  const oninput = ({ target: input }) => {
    component.setState({ searchText: input.value });
    if (!input.value) {
      updateQuery({ q: "" });
    }
  };
  const placeholder = isCatalogueSearch(query) ? "Title, artist, date…" : "A man in armour, a stormy sea…";
  return renderForm(
    ".row",
    () => submitSearch(context),
    h("input", {
      type: "search",
      value: getSearchText(context),
      oninput,
      placeholder,
      ariaLabel: "Search",
      maxLength: 500,
    }),
  );
}

function renderViewOptions(context) {
  const { component, atlas, query, updateQuery } = context;
  const { isFilterPanelOpen, isLassoMode, areOptionsOpen } = component.state;
  const layoutOptions = listLayoutOptions(atlas, query);
  const colorOptions = [["", "Nothing"], ...listFacetOptions(atlas)];
  return h(
    areOptionsOpen ? "div.options.open" : "div.options",
    {},
    !site.published && [
      renderSelect(SEARCH_SCOPES, query.within ?? "", (within) => submitSearch(context, { within }), {
        ariaLabel: "Search by",
      }),
      renderFileButton("By a picture", "", openUploadedPicture),
    ],
    renderField(
      "Arrange by",
      renderSelect(layoutOptions, query.layout ?? "space:style", (layout) => updateQuery({ layout })),
    ),
    renderField(
      "Colour by",
      renderSelect(colorOptions, query.colour ?? "", (colour) => updateQuery({ colour })),
    ),
    renderToggle("Filter", isFilterPanelOpen, (isOpen) => component.setState({ isFilterPanelOpen: isOpen }), ".broad"),
    renderToggle("Lasso", isLassoMode, (isPressed) =>
      component.setState({ isLassoMode: isPressed, areOptionsOpen: false }),
    ),
  );
}

async function openUploadedPicture(file) {
  const uploadId = await uploadFile(file);
  location.hash = `#/work/${uploadId}`;
}

/** Returns a `[key, label]` pair for each layout, including a space that only the URL names. */
function listLayoutOptions(atlas, query) {
  const spaces = new Set(site.spaces);
  const requestedSpace = getLayoutSpace(query.layout);
  if (requestedSpace !== undefined) {
    spaces.add(requestedSpace);
  }
  const options = [...spaces].map((space) => [`space:${space}`, formatSpaceName(space)]);
  if (atlas.years) {
    options.push(["date", "Date"]);
  }
  const traitOptions = listFacetOptions(atlas).filter(([facetKey]) => facetKey.startsWith("trait:"));
  return [...options, ["grid", "Grid"], ...traitOptions];
}

/** Renders the colours of `colorFacet`, if there is one. Each entry toggles a filter on its value. */
export function renderLegend({ query, updateQuery }, colorFacet) {
  if (!colorFacet || colorFacet.colorsByCode.size === 0) {
    return null;
  }
  const entries = [...colorFacet.colorsByCode].map(([code, color]) => {
    const value = colorFacet.values[code];
    const isSelected = query.filters.get(colorFacet.key)?.includes(value);
    const onclick = () => updateQuery(toggleFilterValue(query, colorFacet.key, value, !isSelected));
    return h(
      "button.quiet",
      { key: value, onclick, title: isSelected ? "Stop filtering by this" : "Filter by this" },
      h("i", { style: { background: color } }),
      isSelected ? h("b", {}, value) : value,
      h("small", {}, formatNumber(colorFacet.counts[code])),
    );
  });
  return h("div.float.legend", {}, entries);
}
