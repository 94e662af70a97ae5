// The component model. A component holds state and cached data, and calls its render function after every change.

import { fetchJson } from "./api.js";
import { h, render } from "./dom.js";

/** Every component that has not been unmounted. */
export const mountedComponents = new Set();

function areDependenciesEqual(previous, current) {
  return previous?.length === current.length && previous.every((value, index) => value === current[index]);
}

/** Renders the result of a render function into an element, and renders it again when the state or the data change. */
export class Component {
  #renderContent;
  #onRendered;
  #memos = new Map();
  #resources = new Map();
  #unmountController = new AbortController();
  #isRenderScheduled = false;

  /** Increments whenever the collection changes. Use it as a dependency of data that comes from the server. */
  revision = 0;

  /**
   * @param element The container to render into.
   * @param renderContent A function that takes this component and returns virtual nodes.
   * @param options The initial `state`, the URL's `routeParameter` and `query`, and an `onRendered` callback.
   */
  constructor(element, renderContent, { state = {}, routeParameter, query, onRendered } = {}) {
    this.element = element;
    this.state = state;
    this.routeParameter = routeParameter;
    this.query = query;
    /** Aborts when the component is unmounted. */
    this.signal = this.#unmountController.signal;
    this.#renderContent = renderContent;
    this.#onRendered = onRendered;
    mountedComponents.add(this);
    this.scheduleRender();
  }

  /** Merges `changes` into the state and schedules a render. */
  setState(changes) {
    Object.assign(this.state, changes);
    this.scheduleRender();
  }

  /** Renders in a microtask, so that several synchronous changes cause one render. */
  scheduleRender() {
    if (this.#isRenderScheduled) {
      return;
    }
    this.#isRenderScheduled = true;
    queueMicrotask(() => {
      this.#isRenderScheduled = false;
      if (this.signal.aborted) {
        return;
      }
      render(this.element, this.#renderWithErrorBoundary());
      this.#onRendered?.();
    });
  }

  #renderWithErrorBoundary() {
    try {
      return this.#renderContent(this);
    } catch (error) {
      reportError(error);
      return renderErrorPage(error);
    }
  }

  /** Returns the result of `compute`, cached under `key` until an element of `dependencies` changes identity. */
  memoize(key, dependencies, compute) {
    if (!areDependenciesEqual(this.#memos.get(key)?.dependencies, dependencies)) {
      this.#memos.set(key, { dependencies, value: compute() });
    }
    return this.#memos.get(key).value;
  }

  /**
   * Caches the asynchronous function `load` as `memoize` does, and returns a resource: `{ value, error, isPending }`.
   * While a reload is pending, `value` is the previous value. A render is scheduled when `load` settles.
   */
  loadResource(key, dependencies, load) {
    const previous = this.#resources.get(key);
    if (areDependenciesEqual(previous?.dependencies, dependencies)) {
      return previous;
    }
    const resource = { dependencies, value: previous?.value, error: undefined, isPending: true };
    this.#resources.set(key, resource);
    Promise.resolve()
      .then(load)
      .then(
        (value) => ({ value }),
        (error) => ({ value: undefined, error }),
      )
      .then((result) => {
        Object.assign(resource, result, { isPending: false });
        this.scheduleRender();
      });
    return resource;
  }

  /** Returns the resource for a GET request, which is repeated after every change to the collection. */
  fetchResource(path, query) {
    return this.loadResource(JSON.stringify([path, query]), [this.revision], () => fetchJson(path, query));
  }

  /** Returns the resource for an expensive GET request, which is not repeated when the collection changes. */
  fetchResourceOnce(path, query) {
    return this.loadResource(JSON.stringify([path, query]), [], () => fetchJson(path, query));
  }

  /** Replaces the URL and `query` without adding a history entry, so that Back leaves the page. */
  replaceUrl(url) {
    history.replaceState(history.state, "", url);
    this.query = new URLSearchParams(url.split("?")[1]);
    this.scheduleRender();
  }

  /** Whether any resource is pending. */
  get isLoading() {
    return [...this.#resources.values()].some((resource) => resource.isPending);
  }

  /** Reloads every resource that depends on `revision`. */
  invalidate() {
    this.revision++;
    this.scheduleRender();
  }

  /** Stops rendering and aborts `signal`. The element keeps its content. */
  unmount() {
    mountedComponents.delete(this);
    this.#unmountController.abort();
  }
}

/** Renders a resource as its error message, as `loadingText` until it has a value, or else with `renderValue`. */
export function renderResource({ value, error }, renderValue, loadingText = "") {
  if (error) {
    return h("p.fault", {}, error.message);
  }
  if (value === undefined) {
    return h("p.soft", {}, loadingText);
  }
  return renderValue(value);
}

/** Renders the message of `error` in place of a whole page. */
export function renderErrorPage(error) {
  return h(
    "div.empty",
    {},
    h("h1", {}, "This cannot be shown"),
    h("p", {}, error.message, " ", h("a", { href: "#/atlas" }, "Go to the atlas")),
  );
}
