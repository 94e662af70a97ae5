// The review list of doubtful dates and attributions in the catalogue.

import { renderButton, renderField, renderSelect } from "../controls.js";
import { openCorrectionDialog } from "../corrections.js";
import { h } from "../dom.js";
import { dismissProblem, renderItemActions, renderItemBody } from "../review/items.js";
import { renderWorkCard } from "../widgets.js";

/** For each reason for doubt, its title and the column that a correction would change. */
const DOUBT_REASONS = {
  lifetime: { title: "A date outside the artist's life", column: "date" },
  date: { title: "A date far from the look", column: "date" },
  atypical: { title: "Unlike the artist's other works", column: "artist" },
};

/** Lists the works whose catalogued date or artist is implausible, the strongest doubt first. */
export const doubtList = {
  title: "Doubts",
  description: "Dates and attributions to look at again, the strongest doubt first. A doubt is no finding.",
  getItemKey: (work) => `${work.id} ${work.reason}`,
  renderControls: renderReasonFilter,
  renderItem: renderDoubt,
};

function renderReasonFilter({ query, updateQuery }) {
  const reasonOptions = Object.entries(DOUBT_REASONS).map(([reason, { title }]) => [reason, title]);
  return renderField(
    "Show",
    renderSelect([["", "All"], ...reasonOptions], query.reason ?? "", (reason) => updateQuery({ reason })),
  );
}

function renderDoubt(work, { renderAction }) {
  const { title, column } = DOUBT_REASONS[work.reason];
  return [
    renderWorkCard(work),
    renderItemBody(title, h("p.soft", {}, work.explanation)),
    renderItemActions(
      renderAction("Keep", () => dismissProblem([work.id], work.reason, `Kept. Its ${column} stays as it is.`)),
      renderButton("Correct", () => openCorrectionDialog([work.id], column)),
    ),
  ];
}
