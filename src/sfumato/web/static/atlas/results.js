// The results panel, which lists the matching or selected works and offers bulk actions on them.

import { downloadFile, fetchCaptions, site } from "../api.js";
import { renderResource } from "../component.js";
import { openFormDialog, renderButton, renderField, renderPager, showToast } from "../controls.js";
import { openCorrectionDialog } from "../corrections.js";
import { h } from "../dom.js";
import { formatCount } from "../format.js";
import { sendMutation } from "../sync.js";
import { renderWorkCards } from "../widgets.js";

const PAGE_SIZE = 24;

/** Renders one page of the works `ids` under `title`. The Clear button calls `onClear`. */
export function renderResultsPanel(component, ids, title, onClear) {
  // The offset is kept while the list has the same fingerprint. Another list starts at its first page.
  const fingerprint = `${title} ${ids[0]} ${ids.at(-1)}`;
  const { pagination } = component.state;
  const offset = pagination?.fingerprint === fingerprint ? pagination.offset : 0;
  const handlePageChange = (nextOffset) => component.setState({ pagination: { fingerprint, offset: nextOffset } });
  return h(
    "section.results",
    { ariaLabel: "Results" },
    h("div.row.spread", {}, h("h2", {}, title), renderButton("Clear", onClear, ".quiet")),
    !site.published && ids.length > 0 && renderBulkActions(ids),
    h(
      "div.grid",
      { key: `${fingerprint} ${offset}` },
      ids.length > 0 && renderResultCards(component, ids.slice(offset, offset + PAGE_SIZE)),
    ),
    renderPager(offset, PAGE_SIZE, ids.length, handlePageChange),
  );
}

function renderResultCards(component, ids) {
  const captions = component.loadResource("captions", [component.revision, ids.join()], () => fetchCaptions(ids));
  return renderResource(captions, renderWorkCards);
}

function renderBulkActions(ids) {
  const downloadShortlist = () => downloadFile("shortlist.xlsx", "POST", "shortlist", { ids });
  const downloadExport = () => downloadFile("works.xlsx", "POST", "export", { ids });
  return h(
    "div.row.actions",
    {},
    renderButton("Save as a set", () => openSaveSetDialog(ids)),
    renderButton("Relabel", () => openCorrectionDialog(ids, "style")),
    renderButton("Excel shortlist", downloadShortlist, "", { title: "With a picture in each row" }),
    renderButton("Export to Excel", downloadExport, "", { title: "Every column, without pictures" }),
  );
}

function openSaveSetDialog(ids) {
  const nameField = renderField("Name", h("input", { name: "name", required: true, maxLength: 200 }));
  openFormDialog(`Save ${formatCount(ids.length, "work")} as a set`, nameField, "Save", ({ name }) =>
    saveSet(name, ids),
  );
}

/** Creates or replaces the set `name`, or deletes it if `ids` is empty, and offers Undo. */
export async function saveSet(name, ids) {
  const previousSet = await sendMutation("PUT", "sets", { name, ids });
  const onUndo = () => sendMutation("PUT", "sets", previousSet);
  if (ids.length === 0) {
    showToast(`Deleted the set “${name}”.`, onUndo);
  } else if (previousSet.ids.length > 0) {
    showToast(`Replaced the earlier “${name}”.`, onUndo);
  } else {
    showToast(`Saved “${name}”. Find it under Filter.`, onUndo);
  }
}
