// The Models page, which lists the classifiers and embedding spaces, and has the form that trains a classifier.

import { buildApiUrl, sendRequest } from "./api.js";
import { renderResource } from "./component.js";
import { openFormDialog, renderButton, renderField, renderForm, renderSelect } from "./controls.js";
import { getEditableColumns } from "./corrections.js";
import { h } from "./dom.js";
import { formatColumnName, formatCount, formatNumber, formatSpaceName } from "./format.js";
import { getLatestJob, renderJobStatus, startJob } from "./jobs.js";
import { buildRouteUrl, renderMetric, renderSection } from "./widgets.js";

const SPACE_DESCRIPTIONS = {
  style: "Likeness of style, learned from an art historian's answers.",
  subject: "Likeness of what is shown, more than of how it is painted.",
  vgg16: "An older network's view, from the portrait paper. Its first use analyses every picture again.",
  "vgg16-triplet": "The portrait paper's VGG-16, taught by answers.",
  vae: "Learned by repainting the pictures. It can imagine works between two others.",
  "vae-triplet": "Learned by repainting the pictures, and from answers.",
  imported: "Your own vectors.",
};

/** Renders the Models page. */
export function renderPage(component) {
  const atlas = component.fetchResource("atlas.json").value;
  return h(
    "div.page",
    {},
    h("h1", {}, "Models"),
    renderResource(component.fetchResource("models"), (models) => renderModelSections(models, atlas)),
  );
}

function renderModelSections(models, atlas) {
  const classifierItems = models
    .filter((model) => model.kind === "classifier")
    .map((model) => renderClassifier(model, atlas));
  const spaceItems = models.filter((model) => model.kind === "space").map(renderSpace);
  return [
    renderSection("Classifiers", null, classifierItems),
    atlas && renderTrainingSection(atlas, models),
    renderSection("Kinds of likeness", null, spaceItems),
  ];
}

function renderReportButton({ kind, name }) {
  const path = `models/${kind}/${encodeURIComponent(name)}/report`;
  const openReport = async () => {
    // A report can be slow and can fail, so it is requested once before the tab navigates to it.
    await sendRequest("GET", path);
    location.href = buildApiUrl(path);
  };
  return renderButton("Report", openReport, "", { ariaLabel: `Report on ${name}` });
}

function renderClassifier(model, atlas) {
  const labelCount = formatCount(model.labels.length, "value");
  const trainingCount = formatCount(model.trained_on, "picture");
  const mapUrl = buildRouteUrl("atlas", { colour: `model:${model.name}` });
  return h(
    "div.item",
    { key: model.name },
    h(
      "div.grow",
      {},
      h("h3", {}, model.name),
      h("p.soft", {}, `Tells ${labelCount} of “${formatColumnName(model.label)}”, learned from ${trainingCount}.`),
      model.terms && h("p.small", {}, model.terms),
    ),
    renderMetric(model.held_out.accuracy, `right, of ${formatNumber(model.held_out.pictures)} held back`),
    model.split !== "artist" && renderMetric(model.unseen_artists?.accuracy, "right, for new artists"),
    atlas?.classifiers.includes(model.name) && h("a.button", { href: mapUrl }, "Map"),
    renderReportButton(model),
  );
}

function describeSpace({ name, model: architecture, adapted, annotator }) {
  if (architecture !== "style" || name === "style") {
    return SPACE_DESCRIPTIONS[architecture];
  }
  if (adapted === false) {
    return "The same as Style. Learning found no change that did surely better.";
  }
  const trainingData = annotator ? `the answers of ${annotator}` : "this collection";
  return `Likeness of style, adapted to ${trainingData}.`;
}

function renderSpace(model) {
  return h(
    "div.item",
    { key: model.name },
    h(
      "div.grow",
      {},
      h("h3", {}, formatSpaceName(model.name)),
      h("p.soft", {}, describeSpace(model)),
      model.terms && model.name === "style" && h("p.small", {}, model.terms),
    ),
    renderMetric(model.agreement?.answers?.after.share, "agrees with answers held back"),
    h("a.button", { href: buildRouteUrl("atlas", { layout: `space:${model.name}` }) }, "Map"),
    renderReportButton(model),
  );
}

function renderTrainingSection(atlas, models) {
  const columnOptions = getEditableColumns(atlas).map((column) => [column, formatColumnName(column)]);
  const handleSubmit = async (values) => {
    const name = values.name.trim().normalize();
    const startTraining = () => startJob("POST", "models/classifier", { label: values.label, name });
    if (models.some((model) => model.name === name)) {
      openFormDialog(`Replace ${name}?`, h("p", {}, "A model has that name already."), "Replace", startTraining);
    } else {
      await startTraining();
    }
  };
  return renderSection(
    "Train a classifier",
    null,
    h(
      "p.soft",
      {},
      "It learns one column from the pictures. A tenth of them are held back to test it. Its guesses then show on each work and in the atlas.",
    ),
    renderForm(
      ".row",
      handleSubmit,
      renderField("Column", renderSelect(columnOptions, atlas.roles.style ?? "folder", null, { name: "label" })),
      renderField("Name", h("input", { name: "name", required: true, maxLength: 64 })),
      h("button.primary", {}, "Train"),
    ),
    renderJobStatus(getLatestJob("classifier")),
  );
}
