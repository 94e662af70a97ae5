// The Compare page, which shows two works side by side. The URL holds the ids `first` and `second`, and the `space`.

import { fetchCaptions, fetchJson, uploadFile } from "./api.js";
import { renderResource } from "./component.js";
import { renderFileButton, renderForm, renderSelect, renderSpaceSelect, renderToggle } from "./controls.js";
import { h } from "./dom.js";
import { formatByline, formatPercent } from "./format.js";
import { ensureTextModel } from "./jobs.js";
import { renderTraitComparison } from "./scholar/traits.js";
import { PictureViewer } from "./viewer.js";
import { buildRouteUrl, renderHeatmapLegend, renderSection, renderWorkCards } from "./widgets.js";

const PANES = ["first", "second"];
const MAX_CANDIDATES = 24;

/** Renders the Compare page. */
export function renderPage(component) {
  const { first, second, space = "style" } = Object.fromEntries(component.query);
  const pair = first && second ? { first, second, space } : null;
  const heatmap = pair && component.state.showHeatmap ? component.fetchResourceOnce("heat", pair) : null;
  const panes = [
    h("div", {}, renderPane(component, 0, first, second, heatmap)),
    h("div", {}, renderPane(component, 1, second, first, heatmap)),
  ];
  const handleSpaceChange = (spaceName) => {
    location.hash = buildCompareUrl(component, { space: spaceName });
  };
  return h(
    "div.page.compare",
    {},
    h("div.row.spread", {}, h("h1", {}, "Compare"), renderSpaceSelect(space, handleSpaceChange)),
    h("div.pair", {}, panes),
    pair &&
      renderResource(component.fetchResource("compare", pair), (comparison) =>
        renderComparison(component, pair, comparison, heatmap),
      ),
  );
}

/** Returns the page's URL with `changes` applied to its query. Empty parameters are omitted. */
function buildCompareUrl(component, changes) {
  const query = { ...Object.fromEntries(component.query), ...changes };
  const entries = Object.entries(query).filter(([, value]) => value);
  return buildRouteUrl("compare", entries);
}

/** Renders the work `workId`, or a picker if the pane has no work. */
function renderPane(component, paneIndex, workId, otherWorkId, heatmap) {
  const pane = PANES[paneIndex];
  if (!workId) {
    return renderWorkPicker(component, pane, otherWorkId);
  }
  const resource = component.fetchResource(`works/${encodeURIComponent(workId)}/about.json`);
  return renderResource(resource, (work) => renderWork(component, pane, work, heatmap?.value?.pictures[paneIndex]));
}

function renderWork(component, pane, work, heatmapUrl) {
  const viewer = component.memoize(
    pane,
    [work.crop],
    () => new PictureViewer(work.id, work.title, { crop: work.crop }),
  );
  viewer.setOverlay(heatmapUrl);
  const topLabel = work.style?.labels.find(({ label }) => label === work.style.style);
  const prediction = topLabel && `looks ${topLabel.label} (${formatPercent(topLabel.probability)})`;
  return [
    viewer.element,
    h(
      "div.row.spread",
      {},
      h("h2", {}, h("a", { href: `#/work/${work.id}` }, work.title)),
      h("a.small", { href: buildCompareUrl(component, { [pane]: "" }) }, "Change"),
    ),
    h("p.soft", {}, [formatByline(work), prediction].filter(Boolean).join(" · ")),
  ];
}

/**
 * Returns the `works` for a picker, and a `caption` that says how they were found. It searches the catalogue for
 * `searchText` and falls back to a semantic search. Without `searchText`, it returns the neighbours of `otherWorkId`.
 */
async function fetchCandidates(searchText, otherWorkId) {
  if (!searchText) {
    if (!otherWorkId) {
      return { caption: "", works: [] };
    }
    const neighbors = await fetchJson(`works/${encodeURIComponent(otherWorkId)}/neighbours/style.json`);
    return { caption: "Most like the other", works: neighbors };
  }
  const catalogueMatchIds = await fetchJson("find", { text: searchText });
  if (catalogueMatchIds.length > 0) {
    return { caption: "In the catalogue", works: await fetchCaptions(catalogueMatchIds.slice(0, MAX_CANDIDATES)) };
  }
  await ensureTextModel();
  const semanticMatchIds = await fetchJson("search", { text: searchText, count: MAX_CANDIDATES });
  return {
    caption: "Nothing in the catalogue has those words. These may show them.",
    works: await fetchCaptions(semanticMatchIds),
  };
}

function renderWorkPicker(component, pane, otherWorkId) {
  const searchText = component.state[pane];
  const buildUrlForWork = (id) => buildCompareUrl(component, { [pane]: id });
  const handleSearch = (values) => component.setState({ [pane]: values.text });
  const handleFile = async (file) => {
    location.hash = buildUrlForWork(await uploadFile(file));
  };
  const candidates = component.loadResource(pane, [searchText], () => fetchCandidates(searchText, otherWorkId));
  return h(
    "div.picker",
    {},
    renderForm(
      ".row",
      handleSearch,
      h("input", {
        type: "search",
        name: "text",
        value: searchText,
        placeholder: "Title, artist or what it shows",
        ariaLabel: "Find a work",
        required: true,
      }),
      h("button", {}, "Find"),
      renderFileButton("From a file", "", handleFile),
    ),
    renderResource(candidates, ({ caption, works }) => [
      h("p.small", {}, caption),
      renderWorkCards(works, (work) => buildUrlForWork(work.id)),
    ]),
  );
}

function renderComparison(component, pair, { closeness, between, painters: decoderSpaces }, heatmap) {
  const percentile = closeness > 0.99 && closeness < 1 ? "over 99%" : formatPercent(closeness);
  return [
    h(
      "div.row.spread",
      {},
      h("p", {}, `The second is nearer to the first than ${percentile} of the collection is.`),
      renderToggle("Show what makes them alike", component.state.showHeatmap, (showHeatmap) =>
        component.setState({ showHeatmap }),
      ),
    ),
    heatmap && renderResource(heatmap, () => renderHeatmapLegend("their likeness"), "Hiding each part in turn…"),
    renderTraitComparison(component, pair),
    between.length > 0 && renderSection("The works between them", null, renderWorkCards(between)),
    decoderSpaces.length > 0 && renderInterpolation(component, pair, decoderSpaces),
  ];
}

/** Renders images that are decoded from points between the two works, in one of `decoderSpaces`. */
function renderInterpolation(component, pair, decoderSpaces) {
  const { decoderSpace = decoderSpaces[0] } = component.state;
  const handleSpaceChange = (spaceName) => component.setState({ decoderSpace: spaceName });
  const frames = component.fetchResourceOnce("interpolation", { ...pair, space: decoderSpace });
  return renderSection(
    "Imagined between them",
    renderSelect(decoderSpaces, decoderSpace, handleSpaceChange, { ariaLabel: "Model" }),
    h("p.small", {}, "Painted by a model. These are not real works."),
    renderResource(frames, (frameUrls) => renderFrameSlider(component, frameUrls), "Painting…"),
  );
}

function renderFrameSlider(component, frameUrls) {
  const { frameIndex = Math.floor(frameUrls.length / 2) } = component.state;
  const oninput = (event) => component.setState({ frameIndex: event.target.value });
  return h(
    "div.painted",
    {},
    h("img", { src: frameUrls[frameIndex], alt: "An imagined picture between the two" }),
    h("input", {
      type: "range",
      max: frameUrls.length - 1,
      value: frameIndex,
      oninput,
      ariaLabel: "From the first to the second",
    }),
  );
}
