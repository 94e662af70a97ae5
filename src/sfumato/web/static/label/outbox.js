// A persistent outbox for answers, and for withdrawals of answers that may have reached the server.
// Each entry stays in localStorage until the server acknowledges it, so it survives a closed tab. Its `receipt` is an
// idempotency key, and its `home` identifies the collection. The key prefix and the field names are a stored format.

import { requestJson, site } from "../api.js";

const STORAGE_KEY_PREFIX = "unsaved ";

let lastFlush = Promise.resolve();

function storeEntry(entry) {
  localStorage.setItem(STORAGE_KEY_PREFIX + entry.receipt, JSON.stringify({ ...entry, home: site.home }));
}

/** Stores `answer` for the next flush, and returns its new receipt. */
export function enqueueAnswer(answer) {
  const receipt = crypto.getRandomValues(new Uint32Array(4)).join("-");
  storeEntry({ ...answer, receipt });
  return receipt;
}

/** Stores a withdrawal of the answer with `receipt`, which replaces that answer if it is still in the outbox. */
export function enqueueWithdrawal(receipt) {
  storeEntry({ receipt, withdrawn: true });
}

/**
 * Sends the entries of this collection. Entries that fail stay for the next flush, and the promise rejects only if
 * the entry with `requiredReceipt` fails. Flushes run in sequence, so that a withdrawal cannot overtake its answer.
 */
export function flushOutbox(requiredReceipt) {
  lastFlush = lastFlush.catch(() => {}).then(() => sendEntries(requiredReceipt));
  return lastFlush;
}

/** Returns the entries of this collection, with the withdrawals first. */
function listEntries() {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(STORAGE_KEY_PREFIX))
    .map((key) => JSON.parse(localStorage[key]))
    .filter((entry) => entry.home === site.home)
    .sort((a, b) => Number(Boolean(b.withdrawn)) - Number(Boolean(a.withdrawn)));
}

async function sendEntries(requiredReceipt) {
  for (const entry of listEntries()) {
    try {
      await sendEntry(entry);
    } catch (error) {
      if (entry.receipt === requiredReceipt) {
        throw error;
      }
    }
  }
}

async function sendEntry(entry) {
  if (entry.withdrawn) {
    await requestJson("DELETE", `receipts/${entry.receipt}`);
  } else {
    await requestJson("POST", "answers", entry);
  }
  // A withdrawal that replaced the entry while the request was in flight must stay.
  const key = STORAGE_KEY_PREFIX + entry.receipt;
  if (localStorage[key] === JSON.stringify(entry)) {
    localStorage.removeItem(key);
  }
}
