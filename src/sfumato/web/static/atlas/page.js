// The Atlas page: the map, with the filter panel on one side and the results panel on the other.
// `atlas` holds parallel arrays with one element for each work. A `row` is an index into those arrays.
// The parts of the page share a context: `{ component, atlas, mapView, query, updateQuery }`.

import { fetchJson, site } from "../api.js";
import { renderIngestForm } from "../collection/ingest.js";
import { renderErrorPage } from "../component.js";
import { showToast } from "../controls.js";
import { h } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { getRunningJobs } from "../sync.js";
import { computeTints, loadFacet } from "./facets.js";
import { renderFilterPanel } from "./filters.js";
import { computeDateLayout, computeEmbeddingLayout, computeFacetLayout, computeGridLayout } from "./layouts.js";
import { MapView } from "./map-view.js";
import {
  buildAtlasUrl,
  createEmptyFilters,
  getLayoutSpace,
  hasActiveFilters,
  isCatalogueSearch,
  parseAtlasQuery,
  runAtlasQuery,
} from "./query.js";
import { renderResultsPanel } from "./results.js";
import { renderLegend, renderToolbar } from "./toolbar.js";

/** If the map's coordinates take longer than this to load, the grid layout is shown in the meantime. */
const GRID_FALLBACK_DELAY_MS = 500;
const FOCUSED_WORK_SCALE = 90;
/** A shared instance, so that clearing an empty selection does not invalidate memoized values. */
const EMPTY_SELECTION = [];
const narrowViewport = matchMedia("(max-width: 860px)");

async function fetchAtlas() {
  const [atlas, sets] = await Promise.all([fetchJson("atlas.json"), site.published ? {} : fetchJson("sets")]);
  return {
    ...atlas,
    rowById: new Map(atlas.ids.map((id, row) => [id, row])),
    sets: new Map(Object.entries(sets)),
    facetCache: new Map(),
  };
}

/** Renders the Atlas page, or the ingest form if the collection is empty. */
export function renderPage(component) {
  const { value: atlas, error } = component.loadResource("atlas", [component.revision], fetchAtlas);
  if (!atlas) {
    return error ? renderErrorPage(error) : null;
  }
  if (atlas.ids.length === 0) {
    return renderWelcome(component);
  }
  const query = parseAtlasQuery(component.query);
  const mapView = component.memoize("mapView", [], () => createMapView(component, query));
  const updateQuery = (changes) => applyQueryChanges(component, mapView, changes);
  return renderAtlas({ component, atlas, mapView, query, updateQuery });
}

function renderAtlas(context) {
  const { component, atlas, mapView, query } = context;
  const { state } = component;
  state.isFilterPanelOpen ??= hasActiveFilters(query) && !narrowViewport.matches;

  const queryKey = JSON.stringify([[...query.filters], query.from, query.to, query.set, query.q, query.within]);
  const resultResource = component.loadResource("result", [atlas, queryKey, state.searchToken], () =>
    runAtlasQuery(atlas, query),
  );
  const colorResource = component.loadResource("colorFacet", [atlas, query.colour], () =>
    query.colour ? loadFacet(atlas, query.colour) : null,
  );
  const result = resultResource.value;
  const selectedIds = component.memoize("selectedIds", [atlas, state.selectedIds], () =>
    (state.selectedIds ?? EMPTY_SELECTION).filter((id) => atlas.rowById.has(id)),
  );

  // While a reload is pending, `result` can still hold the rows of the previous atlas.
  const { layout, note } = result?.atlas === atlas ? resolveLayout(context, result) : {};
  if (layout && !colorResource.isPending) {
    updateMapView(context, layout, result.rows, colorResource.value, selectedIds);
    if (!note) {
      focusRequestedWork(context, layout);
    }
  }
  mapView.setLassoMode(Boolean(state.isLassoMode));

  const unknownSetMessage = query.set && !atlas.sets.has(query.set) ? `There is no set “${query.set}”.` : null;
  const errorMessage = resultResource.error?.message ?? colorResource.error?.message ?? unknownSetMessage;
  return h(
    "div.atlas",
    {},
    h("h1.unseen", {}, "Atlas"),
    renderToolbar(context),
    state.isFilterPanelOpen && renderFilterPanel(context, result),
    h(
      "div.map",
      {},
      mapView.element,
      renderLegend(context, colorResource.value),
      errorMessage && h("p.float.fault", { role: "alert" }, errorMessage),
      result && renderWorkCount(result, note),
    ),
    result && renderSelectionOrMatches(context, result, selectedIds),
  );
}

function renderWorkCount({ atlas, rows }, note) {
  return h(
    "div.count",
    { role: "status" },
    rows.length < atlas.ids.length && `${formatNumber(rows.length)} of `,
    formatCount(atlas.ids.length, "work"),
    note && ` · ${note}`,
  );
}

function renderWelcome(component) {
  return h(
    "div.page.welcome",
    {},
    h("h1", {}, getRunningJobs().length > 0 ? "The first pictures are on their way" : "No pictures yet"),
    h(
      "p.soft",
      {},
      "Choose a folder of scans, and its catalogue if you have one. The works appear here as they are read.",
    ),
    renderIngestForm(component),
    site.local &&
      h("p.soft", {}, "Coming from another computer? ", h("a", { href: "#/collection" }, "Restore a backup"), "."),
  );
}

/** Creates the map with the camera that the URL gives, and sets up the page's key listener and fallback timer. */
function createMapView(component, { x, y, z: scale }) {
  const { signal } = component;
  const mapView = new MapView({
    signal,
    // The router mounts the page again, which creates a new canvas and context.
    onContextLost: () => dispatchEvent(new Event("hashchange")),
    onViewportChange: () => applyQueryChanges(component, mapView, {}),
    onLasso: (rows) =>
      component.setState({ selectedIds: rows.map((row) => mapView.atlas.ids[row]), isLassoMode: false }),
  });
  if (scale > 0 && Number.isFinite(Number(x) + Number(y))) {
    mapView.moveCamera({ x: Number(x), y: Number(y), scale: Number(scale) });
  }

  const handleKeyDown = (event) => {
    if (event.key === "Escape" && !event.target.closest("dialog")) {
      component.setState({ selectedIds: EMPTY_SELECTION, isLassoMode: false });
    }
  };
  addEventListener("keydown", handleKeyDown, { signal });
  component.state.hasFallbackDelayElapsed = false;
  setTimeout(() => component.setState({ hasFallbackDelayElapsed: true }), GRID_FALLBACK_DELAY_MS);
  return mapView;
}

/** Writes `changes` and the camera to the URL. A change of the filters or the search also clears the selection. */
function applyQueryChanges(component, mapView, changes) {
  // After a tap on a work, the URL changes before this page is unmounted, and must not be overwritten.
  const isAtlasUrl = /^(#\/atlas.*|#\/?|)$/.test(location.hash);
  if (!isAtlasUrl) {
    return;
  }
  const nextQuery = { ...parseAtlasQuery(component.query), ...changes };
  const changesMatches = ["q", "filters", "from", "to", "set"].some((key) => key in changes);
  if (changesMatches) {
    component.state.selectedIds = EMPTY_SELECTION;
  }
  const layoutDependsOnMatches = /^(date|grid|trait:)/.test(nextQuery.layout);
  if ("layout" in changes || changes.q || (changesMatches && layoutDependsOnMatches)) {
    mapView.isAutoFit = true;
  }
  const { x, y, scale } = mapView.camera;
  const cameraParameters = mapView.isAutoFit
    ? { x: "", y: "", z: "" }
    : { x: x.toFixed(2), y: y.toFixed(2), z: scale.toFixed(2) };
  component.replaceUrl(buildAtlasUrl({ ...nextQuery, ...cameraParameters }));
}

/** Returns the rows of a search in order of relevance, and other rows in order of style and then year. */
function sortRows({ atlas, rows, isRanked }) {
  if (isRanked) {
    return rows;
  }
  return rows.toSorted((a, b) => atlas.styles[a] - atlas.styles[b] || atlas.years?.[a] - atlas.years?.[b] || 0);
}

function memoizeLayout(component, result, computeLayout) {
  return component.memoize("layout", [computeLayout, result.rows], () => computeLayout(result.atlas, sortRows(result)));
}

/**
 * Returns `{ layout, note }` for the layout that the query names. If that layout is not available, `note` says why,
 * and `layout` is either the grid or undefined, which leaves the map unchanged.
 */
function resolveLayout(context, result) {
  const { component, atlas } = context;
  const { layout: layoutKey = "" } = context.query;
  if (layoutKey === "grid") {
    return { layout: memoizeLayout(component, result, computeGridLayout) };
  }
  if (layoutKey === "date" && atlas.years) {
    return { layout: memoizeLayout(component, result, computeDateLayout) };
  }
  if (layoutKey.startsWith("trait:")) {
    return resolveTraitLayout(context, result, layoutKey);
  }
  return resolveEmbeddingLayout(context, result, getLayoutSpace(layoutKey) ?? "style");
}

function fallBackToGrid(component, result, note) {
  return { layout: memoizeLayout(component, result, computeGridLayout), note };
}

function resolveTraitLayout({ component, atlas }, result, facetKey) {
  const {
    value: facet,
    error,
    isPending,
  } = component.loadResource("trait", [atlas, facetKey], () => loadFacet(atlas, facetKey));
  if (isPending || error) {
    return fallBackToGrid(component, result, error?.message ?? "reading the traits…");
  }
  const layout = component.memoize("layout", [facet, result.rows], () =>
    computeFacetLayout(atlas, sortRows(result), facet),
  );
  return { layout };
}

function resolveEmbeddingLayout({ component, atlas, mapView }, result, space) {
  if (atlas.notice) {
    return fallBackToGrid(component, result, "it has to be analysed again, under Collection");
  }
  if (2 * atlas.waiting > atlas.ids.length) {
    return fallBackToGrid(component, result, "the map follows when most are analysed");
  }
  const resource = component.loadResource("embeddingLayout", [atlas, space], async () => {
    const coordinates = await fetchJson(`layouts/${encodeURIComponent(space)}.json`);
    return computeEmbeddingLayout(atlas, coordinates);
  });
  if (resource.error) {
    return fallBackToGrid(component, result, resource.error.message);
  }
  if (!resource.isPending) {
    return { layout: resource.value };
  }
  const note = "drawing the map…";
  if (!mapView.layout && component.state.hasFallbackDelayElapsed) {
    return fallBackToGrid(component, result, note);
  }
  return { note };
}

/** Uploads the layout, the matches and the tints to the map, if any of them changed since the last render. */
function updateMapView({ component, atlas, mapView }, layout, rows, colorFacet, selectedIds) {
  component.memoize("mapUpdate", [layout, rows, colorFacet, selectedIds], () => {
    const matchMask = new Uint8Array(atlas.ids.length);
    for (const row of rows) {
      matchMask[row] = 1;
    }
    if (mapView.atlas !== atlas) {
      mapView.setAtlas(atlas).catch((error) => {
        if (!component.signal.aborted) {
          showToast(error.message);
        }
      });
    }
    const selectedRows = selectedIds.map((id) => atlas.rowById.get(id));
    mapView.setLayout(layout, matchMask, computeTints(atlas.ids.length, colorFacet, selectedRows));
  });
}

/** Centres and selects the work that the `show` parameter names, and removes that parameter from the URL. */
function focusRequestedWork({ component, atlas, mapView, query, updateQuery }, { positions }) {
  const row = atlas.rowById.get(Number(query.show));
  if (row === undefined) {
    return;
  }
  mapView.moveCamera({ x: positions[2 * row], y: positions[2 * row + 1], scale: FOCUSED_WORK_SCALE });
  component.setState({ selectedIds: [atlas.ids[row]] });
  updateQuery({ show: "" });
}

/** Renders the results panel for the selected works, or else for the matches of a search or a filter. */
function renderSelectionOrMatches({ component, query, updateQuery }, { atlas, rows }, selectedIds) {
  if (selectedIds.length > 0) {
    const clearSelection = () => component.setState({ selectedIds: EMPTY_SELECTION });
    return renderResultsPanel(
      component,
      selectedIds,
      `${formatCount(selectedIds.length, "work")} selected`,
      clearSelection,
    );
  }
  if (!query.q && !hasActiveFilters(query)) {
    return null;
  }
  // A narrow viewport has room for only one panel.
  if (narrowViewport.matches && component.state.isFilterPanelOpen) {
    return null;
  }
  const clearQuery = () => {
    component.setState({ searchText: "" });
    updateQuery(query.q ? { q: "" } : createEmptyFilters());
  };
  const ids = component.memoize("matchIds", [rows], () => rows.map((row) => atlas.ids[row]));
  return renderResultsPanel(component, ids, formatMatchesTitle(query, rows.length), clearQuery);
}

function formatMatchesTitle(query, matchCount) {
  if (!query.q) {
    return formatCount(matchCount, "work");
  }
  if (isCatalogueSearch(query)) {
    return `${formatCount(matchCount, "record")} with “${query.q}”`;
  }
  return `The ${formatCount(matchCount, "work")} most like “${query.q}”`;
}
