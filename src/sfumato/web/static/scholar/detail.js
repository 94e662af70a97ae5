// The Detail page, where the user selects a region of a work and searches for similar regions in other works.
// A box is `[left, top, right, bottom]` in fractions of the uncropped picture. The URL holds it as `region`.

import { buildApiUrl, getThumbnailUrl } from "../api.js";
import { renderErrorPage, renderResource } from "../component.js";
import { renderButton, renderField, renderForm } from "../controls.js";
import { EDGE_LABELS, parseCrop } from "../corrections.js";
import { h } from "../dom.js";
import { formatByline, formatCount } from "../format.js";
import { getLatestJob, renderJobStatus, startJob } from "../jobs.js";
import { clamp } from "../math.js";
import { buildRouteUrl } from "../widgets.js";

const MIN_BOX_SIZE = 0.03;
const DEFAULT_BOX = [0.3, 0.3, 0.7, 0.6];

/** Renders the detail search for the work whose id is the route parameter. */
export function renderPage(component) {
  const id = encodeURIComponent(component.routeParameter);
  const { value: work, error } = component.fetchResource(`works/${id}/about.json`);
  if (!work) {
    return error ? renderErrorPage(error) : null;
  }
  const region = component.query.get("region");
  const renderResults = ({ lacking: missingCount }) => {
    if (missingCount) {
      return renderIndexingPrompt(missingCount);
    }
    return region ? renderMatches(component, id, region) : null;
  };
  return h(
    "div.page.detail",
    {},
    renderRegionEditor(component, id, work, region),
    h("div", {}, renderResource(component.fetchResource("details"), renderResults)),
  );
}

function renderRegionEditor(component, id, work, region) {
  const { dragBox } = component.state;
  const box = dragBox ?? (region ? parseCrop(region) : DEFAULT_BOX);
  const searchBox = (edges) => {
    const roundedEdges = edges.map((edge) => Number(edge.toFixed(3)));
    component.replaceUrl(buildRouteUrl(`detail/${id}`, { region: roundedEdges }));
  };
  const handleSubmit = (values) => searchBox(EDGE_LABELS.map((label) => values[label] / 100));
  const edgeFields = EDGE_LABELS.map((label, index) => renderEdgeField(label, box[index]));
  const src = buildApiUrl(`works/${id}/picture.jpg`, { side: 1200, cropped: Boolean(work.missing) });
  return h(
    "div",
    {},
    h("h1", {}, "Search by a detail"),
    h(
      "p.soft",
      {},
      "Drag a box around a collar, a hand or a motif in ",
      h("a", { href: `#/work/${id}` }, work.title),
      ".",
    ),
    h(
      "div.boxed.drawable",
      createDragHandlers(component, searchBox),
      h("img", { src, alt: work.title, draggable: false }),
      (region || dragBox) && renderBox(box),
    ),
    renderForm(".row", handleSubmit, edgeFields, h("button", {}, "Find")),
  );
}

function renderEdgeField(label, fraction) {
  const value = Math.round(100 * fraction);
  return renderField(
    `${label} %`,
    h("input", { type: "number", name: label, min: 0, max: 100, required: true, value }),
  );
}

function renderBox([left, top, right, bottom]) {
  const inset = [top, 1 - right, 1 - bottom, left].map((fraction) => `${100 * fraction}%`).join(" ");
  return h("i", { style: { inset } });
}

/** Returns the position of a pointer event in fractions of its current target's size, clamped to that element. */
function getRelativePosition({ currentTarget, clientX, clientY }) {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  return { x: clamp((clientX - left) / width, 0, 1), y: clamp((clientY - top) / height, 0, 1) };
}

/** Returns pointer handlers that track a drag in the state, and call `onSelect` with a box that is large enough. */
function createDragHandlers(component, onSelect) {
  const { dragStart, dragBox } = component.state;
  const endDrag = () => component.setState({ dragStart: null, dragBox: null });
  return {
    onpointerdown(event) {
      event.currentTarget.setPointerCapture(event.pointerId);
      component.setState({ dragStart: getRelativePosition(event) });
    },
    onpointermove(event) {
      if (!dragStart) {
        return;
      }
      const { x, y } = getRelativePosition(event);
      const box = [
        Math.min(x, dragStart.x),
        Math.min(y, dragStart.y),
        Math.max(x, dragStart.x),
        Math.max(y, dragStart.y),
      ];
      component.setState({ dragBox: box });
    },
    onpointerup() {
      endDrag();
      if (!dragBox) {
        return;
      }
      const [left, top, right, bottom] = dragBox;
      if (Math.min(right - left, bottom - top) >= MIN_BOX_SIZE) {
        onSelect(dragBox);
      }
    },
    onpointercancel: endDrag,
  };
}

/** Renders the offer to compute patch features for the `missingCount` pictures that have none. */
function renderIndexingPrompt(missingCount) {
  const job = getLatestJob("details");
  return [
    h(
      "p",
      {},
      `${formatCount(missingCount, "picture")} came in before details were kept, and must be read once more. That takes about as long as adding them did.`,
    ),
    job?.state !== "running" && renderButton("Read them now", () => startJob("POST", "details"), ".primary"),
    renderJobStatus(job),
  ];
}

function renderMatches(component, id, region) {
  const renderWorks = (works) => [
    h("div.cards", {}, works.map(renderMatch)),
    h(
      "p.small",
      {},
      works.length > 0
        ? "These are the nearest, however far off. Anything under a seventh of a picture's side is too small to find."
        : "No other works yet.",
    ),
  ];
  return renderResource(component.fetchResource(`works/${id}/details`, { region }), renderWorks, "Looking…");
}

function renderMatch(work) {
  // A thumbnail shows only the crop, so the region is converted to fractions of the crop.
  const box = makeRelativeToCrop(parseCrop(work.region), parseCrop(work.crop));
  return h(
    "a.card",
    { key: work.id, href: `#/work/${work.id}`, title: [work.title, formatByline(work)].join("\n") },
    h("div.boxed", {}, h("img", { src: getThumbnailUrl(work.id), alt: "" }), renderBox(box)),
    h("span", {}, work.title),
    h("span", {}, work.duplicate ? "Another scan" : formatByline(work)),
  );
}

function makeRelativeToCrop([left, top, right, bottom], [cropLeft, cropTop, cropRight, cropBottom]) {
  const width = cropRight - cropLeft;
  const height = cropBottom - cropTop;
  return [(left - cropLeft) / width, (top - cropTop) / height, (right - cropLeft) / width, (bottom - cropTop) / height];
}
