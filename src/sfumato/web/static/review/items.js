// Elements and actions that the items of several review lists share.

import { getThumbnailUrl } from "../api.js";
import { h } from "../dom.js";
import { submitDecision } from "../sync.js";

/** Renders the title and the details of an item. */
export function renderItemBody(title, ...children) {
  return h("div.grow", {}, h("h2", {}, title), children);
}

/** Renders the buttons of an item in a row. */
export function renderItemActions(...buttons) {
  return h("div.row", {}, buttons);
}

/** Renders the thumbnail of the work `id` as a link to its page. */
export function renderThumbnailLink(id) {
  return h(
    "a.card",
    { href: `#/work/${id}` },
    h("img", { src: getThumbnailUrl(id), alt: `Open picture ${id}`, loading: "lazy" }),
  );
}

/** Records that the works `ids` stay as they are despite `problem`, and shows `message` with Undo. */
export function dismissProblem(ids, problem, message) {
  return submitDecision("POST", "review/keep", { ids, problem }, message);
}
