// The Review page: lists of possible errors in the collection, with actions that resolve them.
// The URL holds the name of the list, its filters and the offset `start`.

import { fetchJson } from "../api.js";
import { renderErrorPage, renderResource } from "../component.js";
import { renderButton, renderPager } from "../controls.js";
import { h } from "../dom.js";
import { formatNumber } from "../format.js";
import { doubtList } from "../scholar/doubts.js";
import { buildRouteUrl } from "../widgets.js";
import { artistList } from "./artists.js";
import { unmatchedRowList } from "./catalogue.js";
import { decisionList } from "./decisions.js";
import { cropList, duplicateList, fileProblemList } from "./pictures.js";
import { attributionList, labelList } from "./records.js";

/**
 * The lists, by the NAME of their API route `review/NAME`. Each has a `title`, a `description`, `getItemKey(item)` and
 * `renderItem(item, context)`, and may have `renderControls(context)` and `getEmptyMessage(page)`.
 *
 * The context is `{ component, query, page, updateQuery }`, where `page` is the route's response. For an item, it also
 * has `renderAction(label, action, classes)`, which renders a button that marks the item as resolved.
 */
const REVIEW_LISTS = {
  labels: labelList,
  doubts: doubtList,
  attributions: attributionList,
  duplicates: duplicateList,
  files: fileProblemList,
  artists: artistList,
  crops: cropList,
  rows: unmatchedRowList,
  decisions: decisionList,
};
const PAGE_SIZE = 60;

/** Items whose action has succeeded. They ignore further actions until the list is reloaded. */
const resolvedItems = new WeakSet();

/** Renders the review list that the route parameter names. */
export function renderPage(component) {
  const listName = component.routeParameter ?? "labels";
  if (!Object.hasOwn(REVIEW_LISTS, listName)) {
    return renderErrorPage(new Error("There is no such list."));
  }
  const list = REVIEW_LISTS[listName];
  const query = Object.fromEntries(component.query);
  const resource = component.loadResource("list", [component.revision, component.query.toString()], () =>
    fetchJson(`review/${listName}`, query),
  );
  const page = resource.value;
  const updateQuery = (changes) => component.replaceUrl(buildListUrl(listName, { ...query, start: "", ...changes }));
  const context = { component, query, page, updateQuery };
  return h(
    "div.page",
    {},
    h("h1", {}, "Review"),
    renderTabs(listName),
    h(
      "div",
      { key: listName },
      h("p.soft", {}, list.description, page?.total > 0 && ` ${formatNumber(page.total)} in all.`),
      page && list.renderControls?.(context),
      renderResource(resource, () => renderList(list, context), "Looking…"),
    ),
  );
}

function buildListUrl(listName, query) {
  const entries = Object.entries(query).filter(([, value]) => value);
  return buildRouteUrl(`review/${listName}`, entries);
}

function renderTabs(currentName) {
  const tabs = Object.entries(REVIEW_LISTS).map(([name, list]) =>
    h("a", { href: `#/review/${name}`, ariaCurrent: name === currentName ? "page" : null }, list.title),
  );
  return h("nav.tabs", { ariaLabel: "Lists" }, tabs);
}

function renderList(list, context) {
  const { component, query, page, updateQuery } = context;
  const offset = Number(query.start ?? 0);
  const goToOffset = (nextOffset) => {
    updateQuery({ start: nextOffset });
    component.element.scrollTo(0, 0);
  };
  // Resolving the items of the last page can leave the offset beyond the end of the list.
  if (page.items.length === 0 && page.total > 0 && offset) {
    goToOffset(PAGE_SIZE * Math.floor((page.total - 1) / PAGE_SIZE));
  }
  const items = page.items.map((item) => renderListItem(list, item, context));
  return [
    h("div", {}, items, !page.total && h("p.nothing", {}, list.getEmptyMessage?.(page) ?? "Nothing to review here.")),
    renderPager(offset, PAGE_SIZE, page.total, goToOffset),
  ];
}

function renderListItem(list, item, context) {
  const resolveItem = async (action) => {
    if (resolvedItems.has(item)) {
      return;
    }
    await action();
    resolvedItems.add(item);
    context.component.scheduleRender();
  };
  const renderAction = (label, action, classes) => renderButton(label, () => resolveItem(action), classes);
  const selector = resolvedItems.has(item) ? "div.item.settled" : "div.item";
  return h(selector, { key: list.getItemKey(item) }, list.renderItem(item, { ...context, renderAction }));
}
