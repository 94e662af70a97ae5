// Uploading a catalogue, and mapping its columns to roles such as title and artist.
// A draft is a catalogue whose mapping is not confirmed yet. It has a `name`, `columns`, `sample` rows, the detected
// `roles` and the user's `roleOverrides`. An uploaded file has an `id`, and a IIIF manifest has a `source` instead.

import { requestJson } from "../api.js";
import { renderField, renderFileButton, renderSelect } from "../controls.js";
import { h } from "../dom.js";
import { renderTable } from "../widgets.js";

const ROLE_LABELS = {
  file: "File",
  title: "Title",
  artist: "Artist",
  qualifier: "Qualifier",
  date: "Date",
  start: "First year",
  end: "Last year",
  style: "Style",
  place: "Place made",
  kind: "Object type",
};
const CATALOGUE_EXTENSIONS = ".csv,.tsv,.txt,.xlsx,.xls,.ods,.json,.jsonld,.jsonl,.parquet";

/** Renders a button that uploads a catalogue file, and calls `onUpload` with its draft. */
export function renderCatalogueUploadButton(label, onUpload) {
  return renderFileButton(label, CATALOGUE_EXTENSIONS, async (file) => {
    const draft = await requestJson("POST", "catalogues", file, { name: file.name });
    onUpload({ name: file.name, ...draft });
  });
}

/** Renders the sample rows of `draft` and a form field for each role. Changes go to `state.catalogueDraft`. */
export function renderColumnMapping(component, draft) {
  const { id, name, columns, sample } = draft;
  const sampleRows = sample.map((row) => columns.map((column) => getCellValue(row, column)));
  // A manifest lists its own images, so it needs no file column.
  const roleFields = Object.keys(ROLE_LABELS)
    .filter((role) => id || role !== "file")
    .map((role) => renderRoleField(component, draft, role));
  const fileColumn = getRoleColumn(draft, "file");
  const hasImageUrls = id && sample.some((row) => /https?:\/\//i.test(getCellValue(row, fileColumn)));
  return h(
    "div",
    { key: id ?? name },
    h("h2", {}, `Are these the right columns of ${name}?`),
    renderTable("The first rows", columns, sampleRows),
    h("div.roles", {}, roleFields),
    hasImageUrls && h("p.notice", {}, "The pictures will be downloaded from the addresses in that column."),
  );
}

function getCellValue(row, column) {
  return Object.hasOwn(row, column) ? row[column] : "";
}

function getRoleColumn(draft, role) {
  return draft.roleOverrides?.[role] ?? draft.roles[role] ?? "";
}

function renderRoleField(component, draft, role) {
  const options = [["", role === "file" ? "Work it out" : "None"], ...draft.columns];
  const handleChange = (column) => {
    const roleOverrides = { ...draft.roleOverrides, [role]: column };
    component.setState({ catalogueDraft: { ...draft, roleOverrides } });
  };
  return renderField(
    ROLE_LABELS[role],
    renderSelect(options, getRoleColumn(draft, role), handleChange, { name: `role ${role}` }),
  );
}

/**
 * Returns the column for each role from the `values` of a form that contains `renderColumnMapping`.
 * An empty string means no column. An empty file role is omitted, so that the server detects it.
 */
export function parseColumnRoles(values) {
  const columnsByRole = {};
  for (const role of Object.keys(ROLE_LABELS)) {
    const column = values[`role ${role}`];
    const isSpecified = role === "file" ? Boolean(column) : column !== undefined;
    if (isSpecified) {
      columnsByRole[role] = column;
    }
  }
  return columnsByRole;
}
