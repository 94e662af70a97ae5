// Sections of the Work page: the predictions of the user's classifiers, neighbours, attribution and the record.
// `work.style` is missing until the picture has been encoded, so the sections that need its features test for it.

import { getThumbnailUrl, site } from "../api.js";
import { renderResource } from "../component.js";
import { renderButton, renderSpaceSelect } from "../controls.js";
import { openCorrectionDialog, openCropDialog } from "../corrections.js";
import { h } from "../dom.js";
import { formatColumnName, formatPercent } from "../format.js";
import { buildRouteUrl, renderProbabilityBar, renderSection, renderWorkCards } from "../widgets.js";

const MAX_NEIGHBORS = 8;
const MAX_ARTIST_CANDIDATES = 3;

/** Renders a button that opens the correction dialog for `column`, if the work is editable. */
export function renderCorrectionButton({ work, isEditable }, column) {
  if (!isEditable) {
    return null;
  }
  return renderButton(`Correct the ${column}`, () => openCorrectionDialog([work.id], column), ".quiet");
}

/**
 * Returns a sentence that gives the value of `column` and its source, or null if the work has no value.
 * A published site does not distinguish corrections from catalogue values.
 */
export function describeRecordedValue(work, column) {
  const { record, corrected: correctedColumns = [], original_columns: originalColumns = {} } = work;
  const valuesByColumn = new Map(record);
  const value = valuesByColumn.get(column);
  const originalValue = valuesByColumn.get(originalColumns[column]);
  if (!value) {
    return null;
  }
  if (!correctedColumns.includes(column)) {
    return `${site.published ? "Recorded" : "Catalogued"} as ${value}.`;
  }
  if (value === originalValue) {
    return `Confirmed here as ${value}.`;
  }
  const originalNote = originalValue ? ` The catalogue says ${originalValue}.` : "";
  return `Corrected here to ${value}.${originalNote}`;
}

/** Renders one section of predictions for each classifier that the user has trained. */
export function renderClassifierSections(component, { id, work }) {
  if (site.published || !work.style) {
    return [];
  }
  const predictions = component.fetchResource(`works/${id}/opinions`).value ?? [];
  return predictions.map(({ model, label: column, labels, trained_on: seenInTraining }) =>
    renderSection(
      `${formatColumnName(column)}, by ${model}`,
      null,
      labels.map(({ label, probability }) => renderProbabilityBar(label, probability)),
      seenInTraining && h("p.small", {}, "It learned from this picture, so this is no second opinion."),
    ),
  );
}

/** Renders the nearest neighbours of the work in the selected embedding space. */
export function renderNeighborsSection(component, { id, work }) {
  if (!work.style) {
    return null;
  }
  const space = site.spaces.includes(component.state.space) ? component.state.space : "style";
  const neighbors = component.fetchResource(`works/${id}/neighbours/${encodeURIComponent(space)}.json`);
  return renderSection(
    "Most alike",
    renderSpaceSelect(space, (spaceName) => component.setState({ space: spaceName })),
    renderResource(neighbors, (works) =>
      works.length > 0 ? renderWorkCards(works.slice(0, MAX_NEIGHBORS)) : h("p.soft", {}, "No other works yet."),
    ),
  );
}

/** Renders the candidate artists and the estimated date. A published site omits this section. */
export function renderAttributionSection(component, context) {
  if (site.published || !context.work.style) {
    return null;
  }
  const attribution = component.fetchResource(`works/${context.id}/attribution`);
  return renderSection(
    "Who and when",
    renderCorrectionButton(context, "artist"),
    renderResource(attribution, renderAttribution, "Weighing the evidence…"),
  );
}

function renderAttribution(attribution) {
  const { verdict, candidates, artists_known: artistCount, date, date_in_career: careerDate, caution } = attribution;
  return [
    h(
      "p",
      {},
      artistCount > 1
        ? verdict
        : "To suggest artists, Sfumato needs a catalogue that names two or more. Attach one under Review.",
    ),
    candidates.slice(0, MAX_ARTIST_CANDIDATES).map(renderArtistCandidate),
    date &&
      h(
        "p",
        {},
        `Painted about ${date.year}: between ${date.start} and ${date.end}, with ${formatPercent(date.coverage)} confidence.`,
      ),
    careerDate &&
      h(
        "p",
        {},
        `If it is by ${careerDate.artist}: about ${careerDate.year}, between ${careerDate.start} and ${careerDate.end}.`,
      ),
    h("p.small", {}, caution),
  ];
}

function renderArtistCandidate({ artist, probability, works }) {
  const artistLink = h("a", { href: buildRouteUrl("artist", { name: artist }) }, artist);
  const evidenceLinks = works.map(({ id, title }) =>
    h("a", { href: `#/work/${id}`, title }, h("img", { src: getThumbnailUrl(id), alt: title })),
  );
  return [renderProbabilityBar(artistLink, probability), h("div.evidence", {}, evidenceLinks)];
}

/** Renders the catalogue record and the file's path and size, if there are any. */
export function renderRecordSection(_component, { work, isEditable }) {
  const { path, width, height, crop, corrected: correctedColumns = [], original_columns: originalColumns = {} } = work;
  // An original value is listed only if a correction has replaced it.
  const hiddenColumns = Object.entries(originalColumns)
    .filter(([column]) => !correctedColumns.includes(column))
    .map(([, originalColumn]) => originalColumn);
  const entries = work.record.filter(([column]) => !hiddenColumns.includes(column));
  if (path) {
    const cropNote = crop ? ", shown without its border" : "";
    entries.push(["File", path], ["Size", `${width} × ${height} pixels${cropNote}`]);
  }
  if (entries.length === 0) {
    return null;
  }
  const renderEntry = ([column, value]) => [
    h("dt", {}, formatColumnName(column)),
    h("dd", {}, value, correctedColumns.includes(column) && h("span.soft", {}, " · set here")),
  ];
  return renderSection(
    "Record",
    isEditable && renderButton("Set the border", () => openCropDialog(work), ".quiet"),
    h("dl", {}, entries.map(renderEntry)),
  );
}
