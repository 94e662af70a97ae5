// The review list of past decisions.

import { h } from "../dom.js";
import { formatColumnName, formatCount, getFileName } from "../format.js";
import { undoDecisions } from "../sync.js";
import { renderItemBody, renderThumbnailLink } from "./items.js";

const DISMISSAL_LABELS = { duplicate: "Kept as scans of one painting", "likely artist": "Likely artist dismissed" };

/** For each kind of decision, a function that formats its title. */
const TITLE_FORMATTERS = {
  correction: ({ name, value }) => `${formatColumnName(name)} set to “${value}”`,
  crop: ({ value }) => (value ? "Border set by hand" : "Border left to Sfumato"),
  merge: ({ name, value }) => (name === value ? `${name} kept apart` : `${name} merged with ${value}`),
  match: ({ name, value }) => `Matched by hand to ${name}${value && `, ${value}`}`,
  removal: ({ value }) => `Removed ${getFileName(value)}`,
  keep: ({ name, value }) => DISMISSAL_LABELS[name] ?? `Dismissed as a problem: ${name} ${getFileName(value)}`,
  apart: () => "Not the same as its look-alikes",
};

/** Lists the active decisions, the latest first, each with an Undo button. */
export const decisionList = {
  title: "Decisions",
  description: "What has been decided here, the latest first. Undo any, in any order.",
  getItemKey: (decision) => decision.decision_id,
  getEmptyMessage: () => "Nothing has been decided yet.",
  renderItem: renderDecision,
};

function renderDecision(decision, { renderAction }) {
  const { decision_ids: decisionIds, path, made: createdAt } = decision;
  let title = TITLE_FORMATTERS[decision.kind](decision);
  if (decisionIds.length > 1) {
    title += `, for ${formatCount(decisionIds.length, "picture")}`;
  }
  const details = [`Decision ${decision.decision_id}`];
  if (path && decisionIds.length === 1) {
    details.push(getFileName(path));
  }
  if (createdAt) {
    details.push(new Date(createdAt).toLocaleString());
  }
  return [
    path && renderThumbnailLink(decision.picture_id),
    renderItemBody(
      title,
      decision.conflict && h("p.fault", {}, "Another correction of this work says otherwise."),
      h("p.small", {}, details.join(" · ")),
    ),
    renderAction("Undo", () => undoDecisions(decisionIds)),
  ];
}
