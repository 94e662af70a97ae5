// Mutations of the collection, and the status polling that detects changes and invalidates the mounted components.

import { fetchJson, requestJson, site } from "./api.js";
import { mountedComponents } from "./component.js";
import { showToast } from "./controls.js";

const IDLE_POLL_INTERVAL_MS = 1500;
const BUSY_POLL_INTERVAL_MS = 400;
const MIN_COOLDOWN_MS = 3000;
const MAX_COOLDOWN_MS = 60_000;
/** The cooldown after an invalidation is this multiple of the time that the components took to reload. */
const COOLDOWN_FACTOR = 8;

/** The latest response of the status route. `connectionError` is the message of the last poll, if that failed. */
export const serverStatus = { jobs: [], revision: null, connectionError: null };

let isStale = false;
let invalidatedAt = 0;
let cooldownEndsAt = 0;
let latestPollId = 0;
let pollTimer = 0;
let renderedStatusJson = "";

/** Returns the jobs that were running at the last poll. */
export function getRunningJobs() {
  return serverStatus.jobs.filter((job) => job.state === "running");
}

/** Sends a request that changes the collection, invalidates every component, and returns the JSON response. */
export async function sendMutation(method, path, body, query) {
  const response = await requestJson(method, path, body, query);
  await pollStatus(true);
  return response;
}

/** Sends a mutation to a route that returns decision ids, and shows `message` in a toast that can undo them. */
export async function submitDecision(method, path, body, message) {
  const { decisions: decisionIds } = await sendMutation(method, path, body);
  const onUndo = decisionIds.length > 0 ? () => undoDecisions(decisionIds) : undefined;
  showToast(message, onUndo);
}

/** Undoes the decisions with the given `ids`. Decisions can be undone in any order. */
export function undoDecisions(ids) {
  return sendMutation("POST", "decisions/undo", { ids });
}

/**
 * Updates `serverStatus`, renders or invalidates the components as needed, and schedules the next poll.
 * With `forceInvalidation`, the components are invalidated even during a cooldown.
 */
export async function pollStatus(forceInvalidation = false) {
  latestPollId++;
  const pollId = latestPollId;
  clearTimeout(pollTimer);
  isStale ||= forceInvalidation;
  let mustInvalidate = forceInvalidation;
  const response = await fetchJson("status").catch((error) => ({ connectionError: error.message }));

  // The response is out of date if a later poll started while this one was in flight.
  if (pollId === latestPollId) {
    const { hasJobEnded, hasReconnected } = applyStatus(response);
    if (hasJobEnded || hasReconnected) {
      Object.assign(site, await fetchJson("site.json").catch(() => ({})));
      mustInvalidate = true;
    }
    clearTimeout(pollTimer);
    pollTimer = setTimeout(pollStatus, getRunningJobs().length > 0 ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS);
  }

  if (mustInvalidate || (isStale && checkCooldown())) {
    invalidateComponents();
  } else if (JSON.stringify(serverStatus) !== renderedStatusJson) {
    for (const component of mountedComponents) {
      component.scheduleRender();
    }
  }
  renderedStatusJson = JSON.stringify(serverStatus);
}

/** Merges `response` into `serverStatus`, and dispatches a "job-ended" event for each job that stopped running. */
function applyStatus(response) {
  const endedJobs = getRunningJobs().flatMap(
    ({ id }) => response.jobs?.filter((job) => job.id === id && job.state !== "running") ?? [],
  );
  const hasReconnected = Boolean(serverStatus.connectionError) && !response.connectionError;
  const revision = response.revision ?? serverStatus.revision;
  if (serverStatus.revision !== null && revision !== serverStatus.revision) {
    isStale = true;
  }
  Object.assign(serverStatus, { connectionError: null }, response);
  for (const job of endedJobs) {
    dispatchEvent(new CustomEvent("job-ended", { detail: job }));
  }
  return { hasJobEnded: endedJobs.length > 0, hasReconnected };
}

/**
 * Returns whether the components may be invalidated, and extends the cooldown while any of them is loading.
 * The cooldown throttles reloads during an ingest, so that they leave the CPU to the encoder.
 */
function checkCooldown() {
  const now = performance.now();
  if ([...mountedComponents].some((component) => component.isLoading)) {
    cooldownEndsAt = now + Math.min(MAX_COOLDOWN_MS, COOLDOWN_FACTOR * (now - invalidatedAt));
    return false;
  }
  return getRunningJobs().length === 0 || now > cooldownEndsAt;
}

function invalidateComponents() {
  isStale = false;
  invalidatedAt = performance.now();
  cooldownEndsAt = invalidatedAt + MIN_COOLDOWN_MS;
  for (const component of mountedComponents) {
    component.invalidate();
  }
}
