// The review lists that compare predictions with the catalogue: doubtful labels and likely artists.

import { downloadFile } from "../api.js";
import { renderButton, renderField, renderSelect } from "../controls.js";
import { submitCorrection } from "../corrections.js";
import { h } from "../dom.js";
import { formatLabel, formatPercent } from "../format.js";
import { renderWorkCard } from "../widgets.js";
import { dismissProblem, renderItemActions, renderItemBody } from "./items.js";

const MIN_PROBABILITY_OPTIONS = [
  ["", "30%"],
  ["0.5", "50%"],
  ["0.7", "70%"],
  ["0.9", "90%"],
];

/** Lists the works for which a classifier confidently disagrees with the catalogue's label. */
export const labelList = {
  title: "Doubtful labels",
  description: "Works where a confident model disagrees with the catalogue. It is not told their dates.",
  getItemKey: (work) => work.id,
  getEmptyMessage: ({ column }) =>
    column === null ? "The catalogue has none of this model's labels to check." : undefined,
  renderControls: renderClassifierSelect,
  renderItem: renderLabelItem,
};

/** Lists the works without a secure attribution that resemble the works of one artist. */
export const attributionList = {
  title: "Likely artists",
  description:
    "Anonymous works, workshop pieces and copies in one artist's manner, new names first. This finds a manner, not a hand, and authenticates nothing.",
  getItemKey: (work) => work.id,
  renderControls: renderAttributionFilters,
  renderItem: renderAttributionItem,
};

function renderClassifierSelect({ component, query, updateQuery }) {
  const models = component.fetchResource("models").value ?? [];
  const names = models.filter((model) => model.kind === "classifier").map((model) => model.name);
  if (names.length <= 1) {
    return null;
  }
  return renderField(
    "Model",
    renderSelect(names, query.model ?? "styles", (model) => updateQuery({ model })),
  );
}

function renderLabelItem(work, { page, renderAction }) {
  const { model_says: predictedLabel, model_probability: probability, catalogued_as: catalogueLabel } = work;
  const renderLabelAction = (verb, label) =>
    renderAction(`${verb} ${formatLabel(label)}`, () => submitCorrection([work.id], page.column, label));
  return [
    renderWorkCard(work),
    renderItemBody(
      `Looks like ${formatLabel(predictedLabel)}, ${formatPercent(probability)}`,
      h("p.soft", {}, `Catalogued as ${formatLabel(catalogueLabel)}`),
    ),
    renderItemActions(renderLabelAction("Change to", predictedLabel), renderLabelAction("Keep", catalogueLabel)),
  ];
}

function renderAttributionFilters({ query, page, updateQuery }) {
  const { artist = "", least: minProbability = "" } = query;
  const artistNames = new Set([...page.artists, artist].filter(Boolean));
  const downloadShortlist = () =>
    downloadFile("likely artists.xlsx", "GET", "review/attributions.xlsx", undefined, {
      artist,
      least: minProbability || 0,
    });
  return h(
    "div.row",
    {},
    renderField(
      "In the manner of",
      renderSelect([["", "Anyone"], ...artistNames], artist, (name) => updateQuery({ artist: name })),
    ),
    renderField(
      "At least",
      renderSelect(MIN_PROBABILITY_OPTIONS, minProbability, (value) => updateQuery({ least: value })),
    ),
    page.total > 0 && renderButton("Excel shortlist", downloadShortlist),
  );
}

function renderAttributionItem(work, { renderAction }) {
  // The qualifier keeps the work out of the artist's secure works, so a prediction never becomes training evidence.
  const acceptAttribution = () => submitCorrection([work.id], "artist", `attributed to ${work.likely_artist}`);
  const dismissAttribution = () => dismissProblem([work.id], "likely artist", "Dismissed. Its record stays as it is.");
  return [
    renderWorkCard(work),
    renderItemBody(
      `In the manner of ${work.likely_artist}, ${formatPercent(work.artist_probability)}`,
      h(
        "p.soft",
        {},
        work.repeats_catalogue ? "The catalogue suggests this name already. " : "A new name. ",
        work.artist ? `Catalogued as ${work.artist}` : "No artist in the catalogue",
      ),
      h("a", { href: `#/work/${work.id}` }, "See the evidence"),
    ),
    renderItemActions(
      renderAction("Accept as attributed", acceptAttribution),
      renderAction("Dismiss", dismissAttribution, ".quiet"),
    ),
  ];
}
