// Dialogs and requests that correct catalogue values and crops, for use on any page.
// A crop is the string "left,top,right,bottom", in fractions of the picture's width and height.

import { buildApiUrl, fetchJson } from "./api.js";
import { openFormDialog, renderDatalist, renderField, renderSelect, showToast } from "./controls.js";
import { h } from "./dom.js";
import { formatColumnName, formatCount } from "./format.js";
import { sendMutation, submitDecision } from "./sync.js";

const DEFAULT_COLUMNS = ["style", "artist", "date", "title"];
const MAX_SUGGESTIONS = 5000;

/** The labels of a crop's four edges, in order. */
export const EDGE_LABELS = ["Left", "Top", "Right", "Bottom"];

/** The crop that covers the whole picture. */
export const FULL_CROP = "0,0,1,1";

/** Returns the columns of `atlas` that can be corrected, trained on or published. */
export function getEditableColumns(atlas) {
  return atlas.columns.filter((column) => column !== atlas.file && !atlas.read_only_columns.includes(column));
}

/** Sets `column` to `value` for the works `ids` and offers Undo. A null `value` restores the catalogue's values. */
export async function submitCorrection(ids, column, value) {
  const body = { column, values: Object.fromEntries(ids.map((id) => [id, value])) };
  const heading = formatColumnName(column);
  const workCount = formatCount(ids.length, "work");
  if (value !== null) {
    await submitDecision("POST", "corrections", body, `${heading} is “${value}” for ${workCount}.`);
    return;
  }
  // Removing corrections creates no decision, so Undo submits the removed values again.
  const response = await sendMutation("POST", "corrections", body);
  const removedEntries = Object.entries(response.values).filter(([, previousValue]) => previousValue !== null);
  const onUndo = () => sendMutation("POST", "corrections", { column, values: Object.fromEntries(removedEntries) });
  showToast(`${heading} is the catalogue's own for ${workCount}.`, onUndo);
}

/** Opens the dialog that corrects the works `ids`, with `column` preselected. */
export function openCorrectionDialog(ids, column) {
  const handleSubmit = (values, state) => submitCorrection(ids, state.column, values.value.trim() || null);
  openFormDialog(`Correct ${formatCount(ids.length, "work")}`, renderCorrectionFields, "Save", handleSubmit, {
    column,
  });
}

function renderCorrectionFields(component) {
  const { column } = component.state;
  const atlas = component.fetchResourceOnce("atlas.json").value;
  const columns = new Set([...DEFAULT_COLUMNS, column, ...(atlas ? getEditableColumns(atlas) : [])]);
  const options = [...columns].map((name) => [name, formatColumnName(name)]);
  const suggestions = component.loadResource("suggestions", [atlas, column], () => fetchSuggestions(atlas, column));
  return [
    renderField(
      "What to correct",
      renderSelect(options, column, (name) => component.setState({ column: name })),
    ),
    renderField(
      "New value, or nothing for the catalogue's own",
      h("input", { name: "value", list: "choices", autofocus: true, maxLength: 5000, autocomplete: "off" }),
    ),
    renderDatalist("choices", suggestions.value ?? []),
  ];
}

/** Returns the sorted values of `column`. For "style", they include the labels of the built-in classifier. */
async function fetchSuggestions(atlas, column) {
  const suggestions = [];
  const columnIndex = atlas?.columns.indexOf(column) ?? -1;
  if (columnIndex >= 0) {
    const { values } = await fetchJson(`columns/${columnIndex}.json`);
    suggestions.push(...values.slice(0, MAX_SUGGESTIONS));
  }
  if (column === "style") {
    suggestions.push(...(atlas?.known_styles ?? []));
  }
  return [...new Set(suggestions)].sort();
}

/** Returns the `[left, top, right, bottom]` of `crop` as numbers. An empty `crop` covers the whole picture. */
export function parseCrop(crop) {
  return (crop || FULL_CROP).split(",").map(Number);
}

/** Returns the percentages that `crop` removes from the left, top, right and bottom, as strings with one decimal. */
export function convertCropToInsets(crop) {
  const [left, top, right, bottom] = parseCrop(crop);
  return [left, top, 1 - right, 1 - bottom].map((fraction) => (100 * fraction).toFixed(1));
}

function convertInsetsToCrop([left, top, right, bottom]) {
  return [left / 100, top / 100, 1 - right / 100, 1 - bottom / 100].join(",");
}

/** Renders the uncropped picture of the work `id`, with a frame at the insets that `convertCropToInsets` returns. */
export function renderCropPreview(id, [left, top, right, bottom]) {
  const src = buildApiUrl(`works/${id}/picture.jpg`, { side: 480, cropped: false });
  const inset = [top, right, bottom, left].map((percent) => `${percent || 0}%`).join(" ");
  return h("div.framed", {}, h("img", { src, alt: "", loading: "lazy" }), h("i", { style: { inset } }));
}

/** Sets the crop of the work `id`, and shows `message` with Undo. A null `crop` restores automatic trimming. */
export function submitCrop(id, crop, message) {
  return submitDecision("PUT", `works/${id}/crop`, { edges: crop }, message);
}

/** Opens the dialog that edits the crop of `work`. */
export function openCropDialog(work) {
  const renderFields = (component) => {
    const inputs = EDGE_LABELS.map((label, index) => renderInsetField(component, label, index));
    return [renderCropPreview(work.id, component.state.insets), h("div.row.edges", {}, inputs)];
  };
  const handleSubmit = (_values, state) =>
    submitCrop(work.id, convertInsetsToCrop(state.insets), "Analysed again with this border.");
  const initialState = { insets: convertCropToInsets(work.crop) };
  openFormDialog("The part to analyse", renderFields, "Cut here", handleSubmit, initialState);
}

function renderInsetField(component, label, index) {
  const value = component.state.insets[index];
  const oninput = (event) => component.setState({ insets: component.state.insets.with(index, event.target.value) });
  return renderField(
    `${label} %`,
    h("input", { type: "number", min: 0, max: 95, step: 0.1, required: true, value, oninput }),
  );
}
