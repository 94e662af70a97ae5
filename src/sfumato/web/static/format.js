// Formatting of numbers, names and column headings for display.

import { site } from "./api.js";

const SPACE_LABELS = { style: "Style", subject: "Subject", "my-style": "Your eye" };
const COLUMN_LABELS = { kind: "Object type", place: "Place made" };

/** Formats `value` with thousands separators. */
export function formatNumber(value) {
  return value.toLocaleString("en");
}

/** Formats `fraction` as a whole percentage. Only exactly 0 and 1 are shown as 0% and 100%. */
export function formatPercent(fraction) {
  if (fraction > 0 && fraction < 0.005) {
    return "<1%";
  }
  if (fraction >= 0.995 && fraction < 1) {
    return ">99%";
  }
  return `${Math.round(100 * fraction)}%`;
}

/** Formats `count` with the singular or plural noun, as in "1 work" and "1,200 works". */
export function formatCount(count, singular, plural = `${singular}s`) {
  return `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

/** Replaces the underscores in `identifier` with spaces, and capitalises its first letter. */
export function formatLabel(identifier) {
  return identifier.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());
}

/** Returns `text` in lower case and without diacritics, for matching. */
export function normalizeSearchText(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

/** Returns the last segment of a POSIX or Windows `path`. */
export function getFileName(path) {
  return path.split(/[\\/]/).pop() || path;
}

/** Joins the artist and the date of `work`, omitting either if it is missing. */
export function formatByline(work) {
  return [work.artist, work.date].filter(Boolean).join(", ");
}

/** Returns the display name of the embedding space `spaceName`. */
export function formatSpaceName(spaceName) {
  return getOwnProperty(SPACE_LABELS, spaceName) ?? spaceName;
}

/**
 * Returns the heading of a catalogue column: "dc:creditLine", "CREDIT_LINE" and "credit-line" give "Credit line".
 * The headings of a published site take precedence.
 */
export function formatColumnName(column) {
  const withoutNamespace = column.replace(/^[a-z]+:(?=\S)/, "");
  const withoutCamelCase = withoutNamespace.replace(
    /(\p{Ll})(\p{Lu})(?=\p{Ll})/gu,
    (_match, lastLetter, firstLetter) => `${lastLetter} ${firstLetter.toLowerCase()}`,
  );
  const spaced = withoutCamelCase.replace(/(?<=\p{L})[._-]+(?=[\p{L}\d])/gu, " ");
  // Upper-case names of up to four characters are taken to be acronyms.
  const cased = spaced.length > 4 && spaced === spaced.toUpperCase() ? spaced.toLowerCase() : spaced;
  const heading = cased.replace(/\b(id|url)\b/g, (acronym) => acronym.toUpperCase());
  return getOwnProperty(site.headings, column) ?? getOwnProperty(COLUMN_LABELS, column) ?? formatLabel(heading);
}

/** Looks up `key` without the prototype chain, because a column or a space can be named "constructor". */
function getOwnProperty(object, key) {
  return Object.hasOwn(object ?? {}, key) ? object[key] : undefined;
}
