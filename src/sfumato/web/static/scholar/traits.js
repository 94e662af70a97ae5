// Sections that describe style as text and as trait scales, for one work or for a pair of works.

import { site } from "../api.js";
import { renderResource } from "../component.js";
import { h } from "../dom.js";
import { renderSection } from "../widgets.js";

/** Renders the description, the trait scales and the palette of a work. A published site omits this section. */
export function renderTraitsSection(component, { id, work }) {
  if (site.published || !work.style) {
    return null;
  }
  const renderDescription = (description) => [
    h("p", {}, description.summary),
    renderTraitScales([description]),
    renderPalette(description.palette),
    h("p.small", {}, description.caution),
  ];
  return renderSection(
    "In words",
    null,
    renderResource(component.fetchResource("description", { first: id }), renderDescription),
  );
}

/** Renders the similarities and differences between the works with the ids `first` and `second`. */
export function renderTraitComparison(component, { first, second }) {
  const renderComparison = (comparison) => [
    comparison.photograph && h("p.notice", {}, comparison.photograph),
    h("p", {}, comparison.summary),
    renderTraitScales(comparison.pictures),
    h("p.small", {}, comparison.caution),
  ];
  return renderSection(
    "What they share, and how they differ",
    null,
    renderResource(component.fetchResource("description", { first, second }), renderComparison),
  );
}

function renderTraitScales(descriptions) {
  const scales = Object.entries(descriptions[0].scales).map(([trait, endLabels]) => {
    const values = descriptions.map(({ traits, measured }) => ({ ...traits, ...measured })[trait]);
    return values.includes(null) ? null : renderTraitScale(values, endLabels);
  });
  return h("div.scales", {}, scales);
}

/** Renders a marker for each of `values`, which are from 0 to 1. The markers are numbered if there are several. */
function renderTraitScale(values, [lowLabel, highLabel]) {
  const markers = values.map((value, index) =>
    h("b", { style: { left: `${100 * value}%` } }, values.length > 1 && index + 1),
  );
  return h(
    "div.scale",
    {},
    h("span", {}, lowLabel),
    h("div", { role: "img", ariaLabel: `${values.join(" and ")} of 1` }, markers),
    h("span", {}, highLabel),
  );
}

function renderPalette(palette) {
  const swatches = palette.map(({ colour, share }) => h("i", { style: { background: colour, flex: share } }));
  return h("div.palette", { role: "img", ariaLabel: "Its main colours" }, swatches);
}
