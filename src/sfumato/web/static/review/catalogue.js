// The review list of catalogue rows that matched no picture, with the controls that attach and remove catalogues.

import { fetchJson, getPictureUrl, getThumbnailUrl } from "../api.js";
import { parseColumnRoles, renderCatalogueUploadButton, renderColumnMapping } from "../collection/columns.js";
import { renderResource } from "../component.js";
import { openFormDialog, renderButton, renderForm, showToast } from "../controls.js";
import { h } from "../dom.js";
import { formatByline, formatCount, formatLabel, formatNumber, getFileName } from "../format.js";
import { getLatestJob, renderJobStatus, startJob } from "../jobs.js";
import { sendMutation, submitDecision } from "../sync.js";
import { renderItemBody } from "./items.js";

const MAX_SUGGESTIONS = 5;
const MAX_SUMMARY_VALUES = 6;
const MAX_SUMMARY_LENGTH = 240;

/** Lists the catalogue rows that are not joined to a picture. */
export const unmatchedRowList = {
  title: "Catalogue",
  description: "Attach a spreadsheet with a row for each work. Rows that found no picture are listed here.",
  getItemKey: (row) => row.row_id,
  getEmptyMessage: () => "No row is waiting for a picture.",
  renderControls: renderCatalogueControls,
  renderItem: renderUnmatchedRow,
};

function summarizeRecord(record) {
  return Object.values(record).slice(0, MAX_SUMMARY_VALUES).join(" · ").slice(0, MAX_SUMMARY_LENGTH);
}

function renderCatalogueControls({ component, page }) {
  const draft = component.state.catalogueDraft;
  return [
    h(
      "div.row",
      {},
      renderCatalogueUploadButton("Attach a catalogue", (catalogueDraft) => component.setState({ catalogueDraft })),
    ),
    draft && renderMappingForm(component, draft),
    renderJobStatus(getLatestJob("catalogue", "forget")),
    page.catalogues.map((catalogue) => renderCatalogue(component, catalogue)),
  ];
}

function renderUnmatchedRow(row, { component }) {
  const searchText = component.state[row.row_id];
  const handleSearch = (values) => component.setState({ [row.row_id]: values.text.trim() });
  const suggestions = searchText ? component.fetchResource("find", { text: searchText }) : { value: row.suggestions };
  return [
    renderItemBody(
      `Row ${row.line}: ${row.names || "no file name"}`,
      h("p", {}, formatLabel(row.cause)),
      h("p.small", {}, summarizeRecord(row.record)),
      renderForm(
        ".row",
        handleSearch,
        h("input", {
          type: "search",
          name: "text",
          value: searchText,
          placeholder: "Find its picture by file name",
          ariaLabel: "File name",
          maxLength: 500,
        }),
      ),
    ),
    renderResource(suggestions, (ids) =>
      h(
        "div.row",
        {},
        ids.slice(0, MAX_SUGGESTIONS).map((id) => renderSuggestion(row, id)),
        searchText && ids.length === 0 && "No picture has that name.",
      ),
    ),
  ];
}

function renderSuggestion(row, pictureId) {
  const thumbnail = h("img", { src: getThumbnailUrl(pictureId), alt: `Match with picture ${pictureId}` });
  return renderButton(thumbnail, () => openMatchDialog(row, pictureId), ".suggestion", { key: pictureId });
}

async function openMatchDialog(row, pictureId) {
  const work = await fetchJson(`works/${pictureId}/about.json`);
  const caption = [work.title, formatByline(work)].filter(Boolean).join(", ");
  const content = [
    h("img.large", { src: getPictureUrl(pictureId, 640), alt: work.title }),
    h("p.small", {}, work.path),
    h("p", {}, `Row ${row.line}: ${summarizeRecord(row.record)}`),
    work.catalogued &&
      h("p.notice", {}, `This picture has a record already: ${caption}. This row would take its place.`),
  ];
  const submitMatch = () =>
    submitDecision(
      "POST",
      "review/rows",
      { row_id: row.row_id, picture_id: pictureId },
      `Matched with row ${row.line}.`,
    );
  openFormDialog("Is this the row's picture?", content, work.catalogued ? "Replace its record" : "Match", submitMatch);
}

/** Renders the form that confirms the column roles of an uploaded catalogue, or changes those of IIIF manifests. */
function renderMappingForm(component, draft) {
  const discardDraft = () => component.setState({ catalogueDraft: null });
  const handleSubmit = async (values) => {
    const roles = parseColumnRoles(values);
    if (draft.id) {
      await startJob("PUT", "catalogues/confirmed", { id: draft.id, roles });
    } else {
      const { changed: changedCount } = await sendMutation("PUT", "manifests/columns", { source: draft.source, roles });
      showToast(`Changed ${formatCount(changedCount, "manifest")}.`);
    }
    discardDraft();
  };
  const submitLabel = draft.id ? `Join ${formatCount(draft.rows, "row")}` : "Use for this server's manifests";
  return renderForm(
    ".step",
    handleSubmit,
    renderColumnMapping(component, draft),
    h("p.row", {}, h("button.primary", {}, submitLabel), renderButton("Cancel", discardDraft, ".quiet")),
  );
}

function renderCatalogue(component, { source, sheet, rows: rowCount, unjoined: unjoinedCount, columns, manifest }) {
  const name = getFileName(source);
  const editManifestColumns = async () => {
    const draft = await fetchJson("manifests/columns", { source });
    component.setState({ catalogueDraft: { name, source, ...draft } });
  };
  const label = sheet ? `${name}, ${sheet}` : name;
  const summary = `${label}: ${formatNumber(rowCount - unjoinedCount)} of ${formatCount(rowCount, "row")} joined`;
  return h(
    "div.row.spread.catalogue",
    { key: `${source} ${sheet}` },
    h("div.grow", { title: source }, summary, h("div.small", {}, columns)),
    h(
      "div",
      {},
      manifest && renderButton("Change columns", editManifestColumns, ".quiet"),
      renderButton("Remove", () => openRemoveDialog(source), ".quiet", { ariaLabel: `Remove ${name}` }),
    ),
  );
}

function openRemoveDialog(source) {
  openFormDialog(
    `Remove ${getFileName(source)}?`,
    h(
      "p",
      {},
      "All its rows leave the collection. The pictures and your corrections stay, and so does the file. Attach it again to bring the rows back.",
    ),
    "Remove",
    () => startJob("DELETE", `catalogues?${new URLSearchParams({ source })}`),
  );
}
