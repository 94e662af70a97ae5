// The Artist page: one artist's works by date, the changes in their style, and similar artists.

import { getThumbnailUrl } from "../api.js";
import { renderErrorPage } from "../component.js";
import { renderButton } from "../controls.js";
import { h } from "../dom.js";
import { formatCount, formatLabel } from "../format.js";
import { buildRouteUrl, renderSection } from "../widgets.js";

/** Renders the artist that the URL's `name` parameter gives. */
export function renderPage(component) {
  const { value: artist, error } = component.fetchResource("artist", { name: component.query.get("name") ?? "" });
  if (!artist) {
    return error ? renderErrorPage(error) : h("div.page", {}, h("p.soft", {}, "Gathering the works…"));
  }
  const { name, works, qualified, phases, changes, near: similarArtists, dating, caution } = artist;
  const worksById = new Map(works.map((work) => [work.picture_id, work]));
  const renderWorkById = (id) => renderWorkTile(worksById.get(id));
  document.title = name;
  return h(
    "div.page.artist",
    { key: name },
    h(
      "div.row.spread",
      {},
      h("h1", {}, name),
      renderButton("Print", () => print(), ".quiet"),
    ),
    h("p.byline", {}, formatArtistSummary(artist)),
    h("p.small", {}, caution),
    h(
      "div.halves",
      {},
      renderTileSection("Most typical", "", artist.most_typical.map(renderWorkById)),
      renderTileSection("Least typical", "", artist.least_typical.map(renderWorkById)),
    ),
    renderTileSection(
      "How the manner changed",
      changes.join(" ") || "No trait moves steadily over these works.",
      phases.map(renderPhaseTile),
    ),
    renderTileSection(
      "Near in look",
      "The nearest first, each with the work that comes closest.",
      similarArtists.map(renderArtistTile),
    ),
    renderTileSection("Secure works, by date", dating?.in_words, works.map(renderWorkTile)),
    renderTileSection(
      "Attributed, workshop and copies",
      "These are no evidence for anything above.",
      qualified.map(renderWorkTile),
    ),
  );
}

function formatArtistSummary({ life, works, qualified }) {
  const parts = [life, formatCount(works.length, "secure picture")];
  if (qualified.length > 0) {
    parts.push(`${qualified.length} qualified`);
  }
  return parts.filter(Boolean).join(" · ");
}

function renderTileSection(title, description, tiles) {
  if (tiles.length === 0) {
    return null;
  }
  return renderSection(title, null, description && h("p.soft", {}, description), h("div.cards", {}, tiles));
}

function renderTile(href, pictureId, ...captionLines) {
  return h(
    "a.card",
    { href, title: captionLines.filter(Boolean).join("\n") },
    h("img", { src: getThumbnailUrl(pictureId), alt: "" }),
    captionLines.map((line) => h("span", {}, line)),
  );
}

function renderWorkTile({ picture_id: id, title, date, qualifier, likely_date: estimatedDate }) {
  return renderTile(
    `#/work/${id}`,
    id,
    title ?? `Picture ${id}`,
    date ?? "Undated",
    qualifier && formatLabel(qualifier),
    estimatedDate && `By look ${estimatedDate.start}–${estimatedDate.end}`,
  );
}

function renderPhaseTile({ first: firstYear, last: lastYear, works: workCount, picture_id: id }) {
  const years = firstYear === lastYear ? firstYear : `${firstYear}–${lastYear}`;
  return renderTile(`#/work/${id}`, id, years, `One of ${formatCount(workCount, "work")}`);
}

function renderArtistTile({ artist, picture_id: id, life, works: workCount }) {
  return renderTile(buildRouteUrl("artist", { name: artist }), id, artist, life, formatCount(workCount, "work"));
}
