// The HTTP client. URLs are relative, so that a published site works under any path on any host.

const OBJECT_URL_LIFETIME_MS = 60_000;

/** The content of `site.json`, which `main.js` loads before it renders a page. `published` marks a static site. */
export const site = {};

/** Returns the URL of the API route `path`. `query` is anything that `URLSearchParams` accepts. */
export function buildApiUrl(path, query) {
  return query ? `api/${path}?${new URLSearchParams(query)}` : `api/${path}`;
}

/** Returns the URL of the thumbnail of the work `id`. */
export function getThumbnailUrl(id) {
  return buildApiUrl(`works/${id}/thumbnail.jpg`);
}

/** Returns the URL of the picture of the work `id`, at most `maxSide` pixels long. A published site has one size. */
export function getPictureUrl(id, maxSide) {
  return buildApiUrl(`works/${id}/picture.jpg`, site.published ? null : { side: maxSide });
}

/**
 * Sends a request and returns the `Response`. A `body` that is not a `Blob` is sent as JSON.
 *
 * @throws An `Error` with a message for the user, if the server is unreachable or the status is not 2xx.
 */
export async function sendRequest(method, path, body, query) {
  const options = { method, body };
  if (body !== undefined && !(body instanceof Blob)) {
    options.body = JSON.stringify(body);
    options.headers = { "Content-Type": "application/json" };
  }
  const response = await fetch(buildApiUrl(path, query), options).catch(() => {
    throw new Error(site.published ? "The site cannot be reached." : "Sfumato cannot be reached. Is it still running?");
  });
  if (response.ok) {
    return response;
  }
  const errorBody = await response.json().catch(() => ({}));
  const fallbackMessage = response.status === 404 ? "That is not here." : "Something went wrong in Sfumato.";
  throw new Error(errorBody.error ?? fallbackMessage);
}

/** Sends a request as `sendRequest` does, and returns the parsed JSON response, or null for status 204. */
export async function requestJson(method, path, body, query) {
  const response = await sendRequest(method, path, body, query);
  return response.status === 204 ? null : response.json();
}

/** Sends a GET request and returns the parsed JSON response. */
export function fetchJson(path, query) {
  return requestJson("GET", path, undefined, query);
}

/** Uploads a picture without adding it to the collection, and returns its temporary id, which starts with "u". */
export async function uploadFile(file) {
  const upload = await requestJson("POST", "uploads", file, { name: file.name });
  return upload.id;
}

/** Sends a request as `sendRequest` does, and saves the response as a download named `fileName`. */
export async function downloadFile(fileName, method, path, body, query) {
  const response = await sendRequest(method, path, body, query);
  const objectUrl = URL.createObjectURL(await response.blob());
  const anchor = document.createElement("a");
  anchor.href = objectUrl;
  anchor.download = fileName;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(objectUrl), OBJECT_URL_LIFETIME_MS);
}

/** Fetches the title, artist and date of each work in `ids`. A published site needs one request for each work. */
export function fetchCaptions(ids) {
  if (site.published) {
    return Promise.all(ids.map((id) => fetchJson(`works/${id}/about.json`)));
  }
  const query = ids.map((id) => ["id", id]);
  return fetchJson("captions", query);
}
