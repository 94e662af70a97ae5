// The review lists that concern image files: duplicates, file problems and crops.

import { renderButton } from "../controls.js";
import {
  convertCropToInsets,
  FULL_CROP,
  openCorrectionDialog,
  openCropDialog,
  renderCropPreview,
  submitCrop,
} from "../corrections.js";
import { h } from "../dom.js";
import { formatLabel, getFileName } from "../format.js";
import { sendMutation, submitDecision } from "../sync.js";
import { renderWorkCard } from "../widgets.js";
import { dismissProblem, renderItemActions, renderItemBody, renderThumbnailLink } from "./items.js";

/** Lists groups of pictures that seem to show the same painting. */
export const duplicateList = {
  title: "Duplicates",
  description: "Scans and crops that seem to show one painting.",
  getItemKey: (works) => works.map((work) => work.id).join(),
  renderItem: renderDuplicateGroup,
};

/** Lists unreadable, missing and flagged files, unparsed dates and conflicting decisions. */
export const fileProblemList = {
  title: "Files",
  description:
    "Files that cannot be read or found, scans that may not show a work, dates that are not understood, and decisions that conflict.",
  getItemKey: ({ problem, where, cause }) => `${problem} ${where} ${cause}`,
  renderItem: renderFileProblem,
};

/** Lists the pictures that have an automatic or a manual crop. */
export const cropList = {
  title: "Borders",
  description:
    "Pictures of which only the clear part is analysed, and those whose border you have set. The files are never changed.",
  getItemKey: (work) => work.id,
  renderItem: renderCropItem,
};

function renderRemoveButton(id, renderAction) {
  const removeWork = () =>
    submitDecision("DELETE", `works/${id}`, undefined, "Removed from the collection. Its file is not touched.");
  return renderAction("Remove", removeWork, ".quiet");
}

function renderDuplicateGroup(works, { renderAction }) {
  const ids = works.map((work) => work.id);
  const scans = works.map((work) => renderDuplicate(work, renderAction));
  const keepGroup = () => dismissProblem(ids, "duplicate", "Kept, as scans of one painting.");
  return [h("div.grow.row.scans", {}, scans), renderAction(works.length > 2 ? "Keep all" : "Keep both", keepGroup)];
}

function renderDuplicate(work, renderAction) {
  return h(
    "div.scan",
    {},
    renderWorkCard(work),
    h("p.small", { title: work.path }, `${getFileName(work.path)}, ${work.pixel_width} × ${work.pixel_height}`),
    renderAction("Not the same", () => submitDecision("POST", `works/${work.id}/set-apart`, undefined, "Set apart.")),
    renderRemoveButton(work.id, renderAction),
  );
}

function renderFileProblem({ problem, picture_id: id, where: path, cause }, { renderAction }) {
  const retryFile = () => sendMutation("POST", "review/files", { where: path, action: "retry" });
  const forgetFile = () =>
    submitDecision("POST", "review/files", { where: path, action: "forget" }, "Taken off the list.");
  const keepFile = () => dismissProblem([id], problem, "Kept, and taken off the list.");
  return [
    id && renderThumbnailLink(id),
    renderItemBody(getFileName(path), h("p", {}, `${formatLabel(problem)}: ${cause}`), h("p.small", {}, path)),
    renderItemActions(
      problem === "unreadable" && [renderAction("Try again", retryFile), renderAction("Forget", forgetFile, ".quiet")],
      problem === "unknown date" && renderButton("Correct the date", () => openCorrectionDialog([id], "date")),
      problem === "conflict" && h("a.button", { href: "#/review/decisions" }, "See the decisions"),
      problem === "missing" && h("a.button", { href: "#/collection" }, "Find its folder"),
      problem !== "unreadable" && renderAction("Keep", keepFile, ".quiet"),
      ["flagged", "missing"].includes(problem) && renderRemoveButton(id, renderAction),
    ),
  ];
}

function describeCrop(work) {
  if (!work.by_hand) {
    return "Trimmed by Sfumato";
  }
  return work.crop ? "Cut by hand" : "Kept whole by hand";
}

function renderCropItem(work, { renderAction }) {
  return [
    renderCropPreview(work.id, convertCropToInsets(work.crop)),
    renderItemBody(h("a", { href: `#/work/${work.id}` }, work.title), h("p.soft", {}, describeCrop(work))),
    renderItemActions(
      renderButton("Set the border", () => openCropDialog(work)),
      work.crop &&
        renderAction("Use the whole picture", () => submitCrop(work.id, FULL_CROP, "Analysed again, whole.")),
      work.by_hand &&
        renderAction("Leave it to Sfumato", () => submitCrop(work.id, null, "Trimmed automatically again."), ".quiet"),
    ),
  ];
}
