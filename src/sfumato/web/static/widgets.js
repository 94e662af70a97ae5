// Presentational elements that several pages share.

import { getThumbnailUrl } from "./api.js";
import { h } from "./dom.js";
import { formatByline, formatPercent } from "./format.js";

/** Returns the hash URL of `route` with the parameters in `query`. */
export function buildRouteUrl(route, query) {
  return `#/${route}?${new URLSearchParams(query)}`;
}

/** Renders a title and a message in place of a page that has no content. */
export function renderEmptyState(title, ...message) {
  return h("div.empty", {}, h("h1", {}, title), h("p", {}, message));
}

/** Renders a section with an optional `control` beside its title. */
export function renderSection(title, control, ...children) {
  return h("section", {}, h("div.row.spread", {}, h("h2", {}, title), control), children);
}

/** Renders `fraction` as a large percentage with a caption, or nothing if `fraction` is null or undefined. */
export function renderMetric(fraction, caption) {
  if (fraction == null) {
    return null;
  }
  return h("div.figure", {}, h("b", {}, formatPercent(fraction)), h("span.small", {}, caption));
}

/** Renders the thumbnail and the caption of `work` as a link to `href`. */
export function renderWorkCard(work, href = `#/work/${work.id}`) {
  return h(
    "a.card",
    { key: work.id, href, title: [work.title, formatByline(work)].join("\n") },
    h("img", { src: getThumbnailUrl(work.id), alt: "", loading: "lazy" }),
    h("span", {}, work.title),
    h("span", {}, work.duplicate ? "Another scan" : formatByline(work)),
    work.photograph && h("span.photograph", {}, `May be the photograph: ${work.photograph}`),
  );
}

/** Renders a grid of cards. The optional `getHref(work)` overrides each card's link. */
export function renderWorkCards(works, getHref) {
  const cards = works.map((work) => renderWorkCard(work, getHref?.(work)));
  return h("div.cards", {}, cards);
}

/** Renders `label` with a bar and a percentage for `probability`. */
export function renderProbabilityBar(label, probability) {
  return h(
    "div.chance",
    {},
    h("span", {}, label),
    h("i", { style: { "--share": `${100 * probability}%` } }),
    h("span", {}, formatPercent(probability)),
  );
}

/** Renders the colour scale of an occlusion heat map. `subject` names the score that the map explains. */
export function renderHeatmapLegend(subject) {
  return h(
    "div.heat-legend",
    {},
    h("div.row", {}, "Counts little", h("i"), "Counts most"),
    h("p.small", {}, `Hiding a lit part weakens ${subject} most. The scale is each picture's own.`),
  );
}

/** Renders `rows`, which are arrays of cells, in a focusable container that the keyboard can scroll. */
export function renderTable(ariaLabel, headings, rows) {
  const headerCells = headings.map((heading) => h("th", {}, heading));
  const bodyRows = rows.map(renderTableRow);
  return h(
    "div.scroll",
    { tabIndex: 0, role: "group", ariaLabel },
    h("table", {}, h("thead", {}, h("tr", {}, headerCells)), h("tbody", {}, bodyRows)),
  );
}

function renderTableRow(values) {
  const cells = values.map((value) => h("td", {}, value));
  return h("tr", {}, cells);
}
