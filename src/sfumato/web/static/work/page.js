// The Work page, which shows one picture beside its predictions and its catalogue record.

import { downloadFile, site } from "../api.js";
import { renderErrorPage } from "../component.js";
import { renderButton } from "../controls.js";
import { h } from "../dom.js";
import { formatByline } from "../format.js";
import { renderTraitsSection } from "../scholar/traits.js";
import { PictureViewer } from "../viewer.js";
import { buildRouteUrl } from "../widgets.js";
import {
  renderAttributionSection,
  renderClassifierSections,
  renderNeighborsSection,
  renderRecordSection,
} from "./sections.js";
import { renderStyleSection } from "./style.js";

/** Each takes `(component, { id, work, isEditable, viewer })`, and renders nothing if it does not apply to the work. */
const SECTION_RENDERERS = [
  renderStyleSection,
  renderClassifierSections,
  renderNeighborsSection,
  renderAttributionSection,
  renderTraitsSection,
  renderRecordSection,
];

/** Renders the work whose id is the route parameter. */
export function renderPage(component) {
  const id = encodeURIComponent(component.routeParameter);
  const { value: work, error } = component.fetchResource(`works/${id}/about.json`);
  if (!work) {
    return error ? renderErrorPage(error) : null;
  }
  const viewer = component.memoize(
    "viewer",
    [work.crop, work.missing],
    () => new PictureViewer(id, work.title, { crop: work.crop }),
  );
  const isUpload = id.startsWith("u");
  const context = { id, work, isEditable: !site.published && !isUpload, viewer };
  document.title = work.title;
  return h(
    "div.work",
    {},
    viewer.element,
    h(
      "aside",
      { ariaLabel: "About this work" },
      h("h1", {}, work.title),
      h("p.byline", {}, formatByline(work)),
      isUpload && h("p.small", {}, "Here for a look. It has not joined the collection."),
      work.missing && renderMissingFileNotice(),
      !site.published && renderActions(context),
      SECTION_RENDERERS.map((renderWorkSection) => renderWorkSection(component, context)),
    ),
  );
}

function renderMissingFileNotice() {
  return h(
    "p.notice",
    {},
    "Its file is missing, so this is only a small copy. Plug in its drive, or ",
    h("a", { href: "#/collection" }, "say where its folder has moved"),
    ".",
  );
}

function renderActions({ id, work, isEditable }) {
  return h(
    "p.row",
    {},
    h("a.button", { href: buildRouteUrl("compare", { first: id }) }, "Compare with…"),
    isEditable && h("a.button", { href: buildRouteUrl("atlas", { show: id }) }, "Find on the map"),
    work.artist_name && h("a.button", { href: buildRouteUrl("artist", { name: work.artist_name }) }, "The artist"),
    work.style && [
      h("a.button", { href: `#/detail/${id}` }, "Search by a detail"),
      renderButton("Dossier", () => downloadFile("dossier.html", "GET", `works/${id}/dossier`)),
    ],
  );
}
