// The Collection page: ingest, source directories, publishing, import and export of answers, backup and restore.

import { downloadFile, site } from "../api.js";
import { openFormDialog, renderButton, renderField, renderFileButton, renderForm } from "../controls.js";
import { h } from "../dom.js";
import { formatCount, formatNumber, getFileName } from "../format.js";
import { getLatestJob, renderJobStatus, startJob } from "../jobs.js";
import { sendMutation } from "../sync.js";
import { renderSection } from "../widgets.js";
import { renderIngestForm } from "./ingest.js";
import { renderPathField } from "./path-picker.js";
import { renderPublishForm } from "./publishing.js";

const MAX_LISTED_REJECTIONS = 20;
const ANSWER_FILE_EXTENSIONS = ".json,.jsonl,.csv,.tsv,.xlsx,.xls,.ods";

/** Renders the Collection page. The sections that use the server's file system need `site.local`. */
export function renderPage(component) {
  const atlas = component.fetchResource("atlas.json").value;
  const hasWorks = atlas?.ids.length > 0;
  // The atlas also lists pending pictures, but a site contains only encoded ones.
  const hasEncodedWorks = hasWorks && atlas.ids.length > atlas.waiting;
  return h(
    "div.page.collection",
    {},
    h("h1", {}, "Collection"),
    renderSection("Add pictures", null, renderIngestForm(component)),
    hasWorks && site.local && renderSection("Where the pictures are", null, renderSources(component, atlas)),
    hasEncodedWorks && site.local && renderSection("Publish", null, renderPublishForm(component, atlas)),
    hasWorks && renderSection("Answers", null, renderAnswerTransfer(component)),
    hasWorks && site.local && renderSection("Back up", null, renderBackupForm(component)),
    site.local && renderSection("Restore", null, renderRestoreForm(component, hasWorks)),
  );
}

function renderSources(component, { waiting: pendingCount, notice }) {
  const needsReencoding = notice || /Analyse again/.test(getLatestJob("add", "catalogue")?.error);
  return [
    component.fetchResource("sources").value?.map(renderSource),
    pendingCount > 0 &&
      h(
        "p.soft",
        {},
        `${formatCount(pendingCount, "picture")} not analysed yet. If adding was stopped, add the same folder again.`,
      ),
    needsReencoding &&
      h(
        "p.row",
        {},
        renderButton("Analyse again", () => startJob("POST", "sources/upgrade")),
        h("span.small", {}, "With this computer's own encoder. All that you entered stays."),
      ),
    renderJobStatus(getLatestJob("relink", "upgrade")),
  ];
}

function renderSource({ folder: directory, pictures: pictureCount, missing: missingCount }) {
  const missingNote =
    missingCount > 0 && h("span.fault", {}, `, of which ${formatNumber(missingCount)} cannot be found`);
  return h(
    "div.row.spread.catalogue",
    { key: directory },
    h("div.grow", {}, directory, h("div.small", {}, formatCount(pictureCount, "picture"), missingNote)),
    renderButton("It has moved…", () => openRelinkDialog(directory), missingCount ? "" : ".quiet", {
      ariaLabel: `It has moved: ${directory}`,
    }),
  );
}

function openRelinkDialog(oldDirectory) {
  const renderFields = (component) => renderPathField(component, "newDirectory", "Its new place");
  const handleSubmit = (_values, state) =>
    startJob("POST", "sources/relink", { old: oldDirectory, new: state.newDirectory });
  openFormDialog(`Where is ${getFileName(oldDirectory)} now?`, renderFields, "Relink", handleSubmit);
}

function renderAnswerTransfer(component) {
  const { importResult, annotator = "" } = component.state;
  const annotators = component.fetchResource("annotators").value;
  const answerCount = annotators?.reduce((total, { answers }) => total + answers, 0);
  const importAnswers = async (file) => {
    const result = await sendMutation("POST", "answers/import", file, { name: file.name, annotator });
    component.setState({ importResult: result });
  };
  const handleAnnotatorInput = (event) => component.setState({ annotator: event.target.value });
  return [
    h(
      "p.soft",
      {},
      answerCount !== undefined &&
        `The collection holds ${formatCount(answerCount, "answer")} to the questions of the Label page.`,
    ),
    h(
      "div.row",
      {},
      renderFileButton("Import answers", ANSWER_FILE_EXTENSIONS, importAnswers),
      renderField(
        "Whose, if the file does not say",
        h("input", { value: annotator, maxLength: 200, oninput: handleAnnotatorInput }),
      ),
    ),
    importResult && renderImportResult(importResult),
    answerCount > 0 &&
      h(
        "p.row",
        {},
        renderExportButton("Export answers to Excel", "xlsx"),
        renderExportButton("Export answers as JSON", "json"),
      ),
  ];
}

function renderImportResult({ added: addedCount, known: duplicateCount, rejected }) {
  return [
    h(
      "p.outcome",
      { role: "status" },
      `Took in ${formatCount(addedCount, "answer")}. ${formatNumber(duplicateCount)} were here already, `,
      `and ${formatNumber(rejected.length)} could not be used.`,
    ),
    rejected.slice(0, MAX_LISTED_REJECTIONS).map(({ row, cause }) => h("p.small", {}, `${row}: ${cause}`)),
  ];
}

function renderExportButton(label, format) {
  return renderButton(label, () => downloadFile(`answers.${format}`, "GET", "answers/export", undefined, { format }));
}

function renderBackupForm(component) {
  const startBackup = () => startJob("POST", "backups", { folder: component.state.backupDirectory });
  return [
    h(
      "p.soft",
      {},
      "One file with all but your own picture files. Answers and decisions cannot be worked out again, so keep it on another disk.",
    ),
    renderForm(
      ".fields.wide",
      startBackup,
      renderPathField(component, "backupDirectory", "A folder for the backup", { allowsNewDirectory: true }),
      h("div", {}, h("button.primary", {}, "Back up")),
    ),
    renderJobStatus(getLatestJob("backup")),
  ];
}

function renderRestoreForm(component, needsConfirmation) {
  const startRestore = () => startJob("POST", "backups/restore", { file: component.state.backupFile });
  const confirmRestore = () =>
    openFormDialog(
      "Replace this collection?",
      h(
        "p",
        {},
        "The backup takes the place of all that is here. What is here now is first saved as a backup of its own, so you can go back.",
      ),
      "Replace",
      startRestore,
    );
  return [
    renderForm(
      ".fields.wide",
      needsConfirmation ? confirmRestore : startRestore,
      renderPathField(component, "backupFile", "A backup file", { selectsBackup: true }),
      h("div", {}, h("button", {}, "Restore")),
    ),
    renderJobStatus(getLatestJob("restore")),
  ];
}
