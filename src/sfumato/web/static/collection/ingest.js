// The form that adds a directory of pictures, a IIIF URL or a catalogue to the collection.

import { site } from "../api.js";
import { renderButton, renderField, renderForm } from "../controls.js";
import { h } from "../dom.js";
import { getLatestJob, renderJobStatus, startJob } from "../jobs.js";
import { parseColumnRoles, renderCatalogueUploadButton, renderColumnMapping } from "./columns.js";
import { renderPathField } from "./path-picker.js";

const SHARED_SERVER_NOTICE =
  "Folders are closed while Sfumato is shared. To add, relink, publish, back up or restore, start it for this computer alone.";

/** Renders the ingest form and the status of its job, or a notice if the server is shared on a network. */
export function renderIngestForm(component) {
  if (!site.local) {
    return h("p.soft", {}, SHARED_SERVER_NOTICE);
  }
  const { sourceDirectory = "", iiifUrl = "", catalogueDraft: draft } = component.state;
  const sources = [sourceDirectory.trim(), iiifUrl.trim()].filter(Boolean);
  const handleSubmit = (values) => {
    const catalogue = draft && { id: draft.id, roles: parseColumnRoles(values) };
    return startJob("POST", "sources", { sources, catalogue });
  };
  const form = renderForm(
    ".fields.wide",
    handleSubmit,
    renderPathField(component, "sourceDirectory", "A folder of pictures", { required: false }),
    renderField(
      "Or a IIIF link",
      h("input", {
        type: "url",
        value: iiifUrl,
        placeholder: "https://…/manifest.json",
        maxLength: 4000,
        oninput: (event) => component.setState({ iiifUrl: event.target.value }),
      }),
    ),
    renderCatalogueChooser(component, draft),
    draft && renderColumnMapping(component, sources.length > 0 ? clearFileRole(draft) : draft),
    h(
      "div.row",
      {},
      h("button.primary", {}, "Add"),
      h("span.small", {}, "Your files are only read. They stay where they are."),
    ),
  );
  return [form, renderJobStatus(getLatestJob("add"))];
}

/** Clears the detected file column, so that its URLs are downloaded only if the user selects that column. */
function clearFileRole(draft) {
  return { ...draft, roles: { ...draft.roles, file: "" } };
}

function renderCatalogueChooser(component, draft) {
  const setDraft = (catalogueDraft) => component.setState({ catalogueDraft });
  return h(
    "div.row",
    {},
    renderCatalogueUploadButton(draft ? "Choose another catalogue" : "Choose a catalogue", setDraft),
    draft
      ? renderButton("Do without", () => setDraft(null), ".quiet")
      : h("span.small", {}, "Optional: a spreadsheet with a row for each work."),
  );
}
