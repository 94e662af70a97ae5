// The entry point: the hash router, and the header with the navigation and the progress of the running job.

import { fetchJson, site, uploadFile } from "./api.js";
import { Component, renderErrorPage } from "./component.js";
import { showToast } from "./controls.js";
import { h, render } from "./dom.js";
import { formatLabel } from "./format.js";
import { formatJobOutcome, renderJobProgress } from "./jobs.js";
import { getRunningJobs, pollStatus, serverStatus } from "./sync.js";

/** Each module exports `renderPage(component)`. A published site has only the routes that are `isPublished`. */
const ROUTES = {
  atlas: { module: "./atlas/page.js", isInNavigation: true, isPublished: true },
  work: { module: "./work/page.js", isPublished: true },
  artist: { module: "./scholar/artist.js" },
  detail: { module: "./scholar/detail.js" },
  label: { module: "./label/page.js", isInNavigation: true },
  compare: { module: "./compare.js", isInNavigation: true },
  review: { module: "./review/page.js", isInNavigation: true },
  models: { module: "./models.js", isInNavigation: true },
  collection: { module: "./collection/page.js", isInNavigation: true },
};

const mainElement = document.querySelector("main");
const rootElement = document.documentElement;

/** Maps `history.state` to the `state` and `scrollTop` of that entry's page, so that Back restores them. */
const historyEntries = new Map();

/** The header links to the last URL of the atlas, so that its filters and camera survive a visit to another page. */
let lastAtlasUrl = "#/atlas";

/** The `routeName`, `component` and `historyEntry` of the mounted page. */
let currentPage;
let headerComponent;

/** Returns the render function of a route, or one that renders an error if the route is unknown or fails to load. */
async function loadPageRenderer(routeName) {
  const isAvailable = Object.hasOwn(ROUTES, routeName) && (ROUTES[routeName].isPublished || !site.published);
  if (!isAvailable) {
    return () => renderErrorPage(new Error("There is no such page."));
  }
  try {
    const module = await import(ROUTES[routeName].module);
    return module.renderPage;
  } catch {
    return () => renderErrorPage(new Error("Sfumato cannot be reached. Load the page again."));
  }
}

/** Replaces the mounted page with the one that `location.hash` names. `event` is undefined on the first load. */
async function handleRouteChange(event) {
  const hash = location.hash;
  const [path, queryString] = hash.slice(2).split("?");
  const [routeName, routeParameter] = (path || "atlas").split("/");
  const pageRenderer = await loadPageRenderer(routeName);
  if (hash !== location.hash) {
    return;
  }

  if (currentPage?.routeName === "atlas" && event?.oldURL) {
    lastAtlasUrl = new URL(event.oldURL).hash || "#/atlas";
  }
  const isReviewTabChange = currentPage?.routeName === "review" && routeName === "review";
  unmountPage();
  document.title = site.published ? site.title : `${formatLabel(routeName)} · Sfumato`;
  if (!isReviewTabChange) {
    render(mainElement);
  }
  mountPage(pageRenderer, routeName, routeParameter, new URLSearchParams(queryString));
  headerComponent.scheduleRender();
  if (event && document.activeElement === document.body) {
    mainElement.focus();
  }
}

function unmountPage() {
  if (currentPage) {
    currentPage.component.unmount();
    currentPage.historyEntry.scrollTop = mainElement.scrollTop;
  }
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.close();
  }
}

function mountPage(pageRenderer, routeName, routeParameter, query) {
  const historyEntry = getOrCreateHistoryEntry();
  // The page grows while its resources load, so the scroll position is restored after each render until they have.
  let isRestoringScroll = true;
  const onRendered = () => {
    if (isRestoringScroll) {
      mainElement.scrollTop = historyEntry.scrollTop;
      isRestoringScroll = historyEntry.scrollTop > 0 && component.isLoading;
    }
  };
  const component = new Component(mainElement, pageRenderer, {
    state: historyEntry.state,
    routeParameter,
    query,
    onRendered,
  });
  currentPage = { routeName, component, historyEntry };
}

function getOrCreateHistoryEntry() {
  if (!historyEntries.has(history.state)) {
    history.replaceState(Math.random(), "");
    historyEntries.set(history.state, { state: {}, scrollTop: 0 });
  }
  return historyEntries.get(history.state);
}

function renderHeader() {
  const navigationRoutes = Object.keys(ROUTES).filter((routeName) => ROUTES[routeName].isInNavigation);
  const activity = serverStatus.connectionError
    ? h("span.fault", { role: "alert" }, serverStatus.connectionError)
    : getRunningJobs().slice(0, 1).map(renderJobProgress);
  return [
    h("a", { id: "brand", href: "#/atlas" }, site.published ? site.title : "Sfumato"),
    !site.published && h("nav", { ariaLabel: "Pages" }, navigationRoutes.map(renderNavigationLink)),
    site.published &&
      currentPage?.routeName !== "atlas" &&
      h("nav", { ariaLabel: "Pages" }, renderNavigationLink("atlas")),
    h("div", { id: "activity" }, activity),
    h("button.quiet", { id: "theme", ariaLabel: "Switch between light and dark", onclick: toggleTheme }, "◐"),
  ];
}

function renderNavigationLink(routeName) {
  const isCurrent = routeName === currentPage?.routeName;
  const href = routeName === "atlas" && !isCurrent ? lastAtlasUrl : `#/${routeName}`;
  return h("a", { href, ariaCurrent: isCurrent ? "page" : null }, formatLabel(routeName));
}

function toggleTheme() {
  const currentTheme = rootElement.dataset.theme;
  const isDark = currentTheme ? currentTheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const nextTheme = isDark ? "light" : "dark";
  rootElement.dataset.theme = nextTheme;
  localStorage.theme = nextTheme;
}

function handleDragOver(event) {
  if (event.dataTransfer.types.includes("Files")) {
    event.preventDefault();
  }
}

/** Uploads a file that was dropped on the window, and opens it as a work. */
async function handleDrop(event) {
  const [file] = event.dataTransfer.files;
  if (!file) {
    return;
  }
  event.preventDefault();
  try {
    const uploadId = await uploadFile(file);
    location.hash = `#/work/${uploadId}`;
  } catch (error) {
    showToast(error.message);
  }
}

function handleJobEnded({ detail: job }) {
  if (job.kind === "restore" && job.state === "done") {
    // A restored backup can reuse ids for other pictures and decisions, so cached images and Undo buttons are invalid.
    location.reload();
  } else {
    showToast(formatJobOutcome(job));
  }
}

if (localStorage.theme) {
  rootElement.dataset.theme = localStorage.theme;
}
try {
  Object.assign(site, await fetchJson("site.json"));
  headerComponent = new Component(document.getElementById("top"), renderHeader);
  if (!site.published) {
    await pollStatus();
    addEventListener("dragover", handleDragOver);
    addEventListener("drop", handleDrop);
    addEventListener("job-ended", handleJobEnded);
  }
  addEventListener("hashchange", handleRouteChange);
  handleRouteChange();
} catch (error) {
  render(mainElement, renderErrorPage(error));
}
