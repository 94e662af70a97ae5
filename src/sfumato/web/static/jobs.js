// Background jobs: starting them, and showing their progress and outcome.
// The server holds the state of each job, so it survives a page reload.

import { fetchJson, requestJson } from "./api.js";
import { renderButton, showToast } from "./controls.js";
import { h } from "./dom.js";
import { formatCount, formatNumber, formatPercent, formatSpaceName, getFileName } from "./format.js";
import { pollStatus, serverStatus } from "./sync.js";

const MAX_LISTED_EXTENSIONS = 5;
const JOB_RECHECK_INTERVAL_MS = 2000;

/** For each kind of job, a function that formats the result of a successful run. */
const RESULT_FORMATTERS = {
  add: formatIngestResult,
  catalogue: formatIngestResult,
  forget: () => "The catalogue is removed.",
  relink: formatRelinkResult,
  download: () => "The text model is here.",
  details: () => "Every picture can be searched by its details.",
  upgrade: () => "Every picture is analysed.",
  classifier: ({ name, held_out: heldOut }) =>
    `${name} is right for ${formatPercent(heldOut.accuracy)} of the pictures that were held back.`,
  space: ({ name, adapted }) =>
    adapted ? `${formatSpaceName(name)} is in the atlas.` : "Nothing did surely better, so nothing was changed.",
  publish: ({ works, folder }) => `Published ${formatCount(works, "work")} in ${folder}.`,
  backup: ({ file }) => `Saved ${file}.`,
  restore: formatRestoreResult,
};

/** The text that follows "Cancelled." for the kinds of job that can leave partial results. */
const CANCELLATION_NOTES = {
  details: " What was read is kept.",
  add: " What was analysed is kept: add the same again to go on.",
  upgrade: " What was analysed is kept.",
  catalogue: "",
};

/** The pending or fulfilled promise of `ensureTextModel`. It is reset after a failure, to allow a retry. */
let textModelPromise = null;

function formatIngestResult(result) {
  const { added, unchanged, catalogues, urls_not_fetched: skippedUrlCount } = result;
  const sentences = [];
  if (added > 0 || catalogues.length === 0) {
    sentences.push(`Added ${formatCount(added, "picture")}.`);
  }
  if (unchanged > 0) {
    sentences.push(`${formatNumber(unchanged)} were here already.`);
  }
  if (catalogues.length > 0) {
    const joinedCount = catalogues.reduce((total, catalogue) => total + catalogue.joined, 0);
    const rowCount = catalogues.reduce((total, catalogue) => total + catalogue.rows, 0);
    sentences.push(`Joined ${formatNumber(joinedCount)} of ${formatCount(rowCount, "row")}.`);
  }
  const skippedFiles = Object.entries(result.other_files)
    .slice(0, MAX_LISTED_EXTENSIONS)
    .map(([extension, count]) => `${formatNumber(count)} ${extension}`);
  if (skippedFiles.length > 0) {
    sentences.push(`Passed over files that are no pictures: ${skippedFiles.join(", ")}.`);
  }
  if (skippedUrlCount > 0) {
    sentences.push(
      `${formatCount(skippedUrlCount, "web address", "web addresses")} in the catalogue were not fetched.`,
    );
  }
  const problemCount = result.unreadable.length + result.unjoined_rows;
  if (problemCount > 0) {
    sentences.push(`Review lists ${formatCount(problemCount, "file or row", "files or rows")} to look at.`);
  }
  return sentences.join(" ");
}

function formatRelinkResult({ relinked, not_found: missingCount }) {
  const missingNote = missingCount ? ` ${formatNumber(missingCount)} are not there.` : "";
  return `Found ${formatCount(relinked, "file")} again.${missingNote}`;
}

function formatRestoreResult({ file, earlier: previousBackup }) {
  const backupNote = previousBackup ? ` What was here before is kept in ${previousBackup}.` : "";
  return `Restored ${getFileName(file)}.${backupNote}`;
}

/** Returns the message for a job that has succeeded, failed or been cancelled. */
export function formatJobOutcome({ kind, state, result, error }) {
  if (state === "cancelled") {
    return `Cancelled.${CANCELLATION_NOTES[kind] ?? " Nothing was changed."}`;
  }
  return error ?? RESULT_FORMATTERS[kind]?.(result) ?? "Done.";
}

/** Returns the most recent job of any of the given `kinds`, or undefined. */
export function getLatestJob(...kinds) {
  return serverStatus.jobs.findLast((job) => kinds.includes(job.kind));
}

/** Returns the job with the given `jobId` as of the last poll, or undefined. */
export function findJob(jobId) {
  return serverStatus.jobs.find((job) => job.id === jobId);
}

/** Sends a request that starts a job, polls the status, and returns the job. */
export async function startJob(method, path, body) {
  const job = await requestJson(method, path, body);
  // The job is recorded as running, so that the poll dispatches "job-ended" even if it has already finished.
  const otherJobs = serverStatus.jobs.filter(({ id }) => id !== job.id);
  serverStatus.jobs = [...otherJobs, { ...job, state: "running" }];
  await pollStatus();
  return job;
}

async function cancelJob(job) {
  await requestJson("POST", `jobs/${job.id}/cancel`);
  await pollStatus();
}

/** Renders the progress bar and the Cancel button of a running job. The bar is indeterminate if it has no total. */
export function renderJobProgress(job) {
  const label = job.total ? `${job.doing}: ${formatNumber(job.done)} of ${formatNumber(job.total)}` : job.doing;
  const range = job.total ? { max: job.total, value: job.done } : {};
  return h(
    "span.row.progress",
    { key: job.id },
    h("span", {}, label),
    h("progress", { key: Boolean(job.total), ariaLabel: job.title, ...range }),
    !job.cancelling && renderButton("Cancel", () => cancelJob(job), ".quiet", { ariaLabel: `Cancel: ${job.title}` }),
  );
}

/** Renders the progress of a running job, the outcome of one that has ended, or nothing if `job` is undefined. */
export function renderJobStatus(job) {
  if (!job) {
    return null;
  }
  if (job.state === "running") {
    return renderJobProgress(job);
  }
  return [
    h(job.error ? "p.outcome.fault" : "p.outcome", {}, formatJobOutcome(job)),
    job.result?.notes?.map((note) => h("p.small", {}, note)),
  ];
}

/** Resolves when the server has the text encoder, which may need a download. Await it before a semantic search. */
export function ensureTextModel() {
  textModelPromise ??= downloadTextModelIfMissing().catch((error) => {
    textModelPromise = null;
    throw error;
  });
  return textModelPromise;
}

async function downloadTextModelIfMissing() {
  const { megabytes } = await fetchJson("text-model");
  if (!megabytes) {
    return;
  }
  showToast(
    `The first search by what pictures show downloads a model of ${formatNumber(megabytes)} MB, once. The results follow when it is here.`,
  );
  const job = await startJob("POST", "text-model");
  await waitForJob(job.id);
}

/** Resolves when the job has succeeded, and rejects if it failed, was cancelled or was lost in a server restart. */
async function waitForJob(jobId) {
  while (findJob(jobId)?.state === "running") {
    await new Promise((resolve) => {
      addEventListener("job-ended", resolve, { once: true });
      setTimeout(resolve, JOB_RECHECK_INTERVAL_MS);
    });
  }
  const job = findJob(jobId);
  if (!job) {
    throw new Error("Sfumato was restarted before this ended. Try again.");
  }
  if (job.state !== "done") {
    throw new Error(formatJobOutcome(job));
  }
}
