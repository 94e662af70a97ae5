// The dialog that trains an embedding space on one annotator's answers, or on everyone's, and reports the result.

import { renderResource } from "../component.js";
import { openDialog, renderButton, renderField, renderForm, renderSelect } from "../controls.js";
import { h } from "../dom.js";
import { formatCount, formatNumber, formatSpaceName } from "../format.js";
import { findJob, renderJobStatus, startJob } from "../jobs.js";
import { buildRouteUrl, renderMetric } from "../widgets.js";

const ALL_ANNOTATORS = "everyone";

/** Opens the training dialog, with `annotatorName` preselected. */
export function openTrainingDialog(annotatorName) {
  openDialog("Learn from answers", (component, closeDialog) => {
    const job = findJob(component.state.jobId);
    if (!job) {
      return renderResource(component.fetchResource("annotators"), (annotators) =>
        renderTrainingForm(component, annotators, annotatorName, closeDialog),
      );
    }
    const closeLabel = job.state === "running" ? "Keep answering meanwhile" : "Keep answering";
    return [
      job.state === "done" ? renderTrainingResult(job.result) : renderJobStatus(job),
      h("p", {}, renderButton(closeLabel, closeDialog)),
    ];
  });
}

function renderTrainingForm(component, annotators, currentName, closeDialog) {
  // An option's value is an index into `annotators`. It is -1 for a current annotator who has no answers.
  const currentIndex = annotators.findIndex(({ annotator }) => annotator.toLowerCase() === currentName.toLowerCase());
  const options = annotators.map(({ annotator, answers }, index) => [
    index,
    `${annotator || "Unnamed"} (${formatNumber(answers)})`,
  ]);
  if (currentIndex < 0) {
    options.unshift([currentIndex, `${currentName} (0)`]);
  }
  options.push([ALL_ANNOTATORS, "Everyone's together"]);

  const handleSubmit = async ({ whose: selection }) => {
    const body = selection === ALL_ANNOTATORS ? {} : { annotator: annotators[selection]?.annotator ?? currentName };
    try {
      const job = await startJob("POST", "models/space", body);
      component.setState({ jobId: job.id });
    } catch (error) {
      component.setState({ errorMessage: error.message });
    }
  };
  const { errorMessage } = component.state;
  return renderForm(
    ".fields",
    handleSubmit,
    renderField("Whose answers", renderSelect(options, currentIndex, null, { name: "whose" })),
    h(
      "p.small",
      {},
      "Each person gets a likeness of their own. It changes only if answers that are held back show a gain.",
    ),
    errorMessage && h("p.fault", { role: "alert" }, errorMessage),
    h("div.row", {}, h("button.primary", {}, "Learn"), renderButton("Cancel", closeDialog, ".quiet")),
  );
}

function renderTrainingResult(result) {
  // The "known" answers are those that the built-in style space was trained on.
  const { known_answers: knownCount, known_agreement: knownAgreement } = result;
  const agreement = result.agreement.answers;
  return [
    knownCount > 0 &&
      h(
        "p",
        {},
        `Style was itself learned from ${formatNumber(knownCount)} of these answers, so they cannot teach it again.`,
      ),
    knownAgreement &&
      renderMetric(
        knownAgreement.share,
        `of ${formatNumber(knownAgreement.count)} agreed with Style, when each was held back from its learning`,
      ),
    agreement && [
      h("p", {}, `Agreement with ${formatCount(agreement.before.count, "answer")}, each held back in turn:`),
      h("div.row", {}, renderMetric(agreement.before.share, "before"), renderMetric(agreement.after.share, "after")),
    ],
    h("p", {}, renderConclusion(result)),
  ];
}

function renderConclusion({ name, adapted, agreement, kept_earlier: keptPreviousModel }) {
  if (adapted) {
    return h("a", { href: buildRouteUrl("atlas", { layout: `space:${name}` }) }, "See the atlas through this eye");
  }
  return [
    agreement.answers
      ? "No change did surely better, so none was made. More answers may help."
      : "Nothing was left to learn, so nothing was changed.",
    keptPreviousModel && ` ${formatSpaceName(name)} stays as it was learned before.`,
  ];
}
