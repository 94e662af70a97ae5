// A field and a dialog for selecting a directory or a backup file on the server's file system.

import { fetchJson } from "../api.js";
import { renderResource } from "../component.js";
import { openDialog, renderButton, renderField } from "../controls.js";
import { h } from "../dom.js";
import { formatCount } from "../format.js";

/**
 * Renders an input for the path in `component.state[stateKey]`, with a button that opens the picker dialog.
 * With `selectsBackup`, the dialog selects a backup file. With `allowsNewDirectory`, it accepts a new directory name.
 */
export function renderPathField(component, stateKey, label, { required = true, ...pickerOptions } = {}) {
  const setPath = (path) => component.setState({ [stateKey]: path });
  const input = h("input", {
    value: component.state[stateKey],
    oninput: (event) => setPath(event.target.value),
    required,
    maxLength: 4000,
    spellcheck: false,
  });
  const handleBrowse = () => openPathPicker(label, component.state[stateKey], pickerOptions, setPath);
  return h(
    "div.path",
    {},
    renderField(label, input),
    renderButton("Browse…", handleBrowse, "", { ariaLabel: `Browse: ${label}` }),
  );
}

/** Appends `name`, unless it is empty, to a POSIX or Windows `directory`. */
function joinPath(directory, name) {
  if (!name) {
    return directory;
  }
  const separator = directory.startsWith("/") ? "/" : "\\";
  return directory.replace(/[\\/]?$/, separator) + name;
}

function openPathPicker(title, initialPath, options, onSelect) {
  const renderContent = (component, closeDialog) => renderPathPicker(component, options, onSelect, closeDialog);
  openDialog(title, renderContent, { path: initialPath });
}

function renderPathPicker(component, { selectsBackup, allowsNewDirectory }, onSelect, closeDialog) {
  const { state } = component;
  const listing = component.loadResource("listing", [state.path], () =>
    fetchJson("folders", { path: state.path ?? "" }),
  );
  const selectPath = (path) => {
    onSelect(path);
    closeDialog();
  };
  const selectCurrentDirectory = () => {
    // While a listing is pending, its value still describes the previous directory.
    const directory = listing.isPending ? state.path : listing.value.path;
    selectPath(joinPath(directory, state.newDirectoryName?.trim()));
  };
  const handleNameInput = (event) => component.setState({ newDirectoryName: event.target.value });
  return h(
    "div.fields",
    {},
    renderResource(listing, (value) => renderListing(component, value, selectsBackup, selectPath)),
    allowsNewDirectory &&
      renderField(
        "A new folder in it, or nothing for this one",
        h("input", { value: state.newDirectoryName, oninput: handleNameInput }),
      ),
    h(
      "div.row",
      {},
      !selectsBackup && listing.value && renderButton("Choose this folder", selectCurrentDirectory, ".primary"),
      renderButton("Cancel", closeDialog, ".quiet"),
    ),
  );
}

function renderListing(component, listing, showsBackups, onSelectBackup) {
  const { trail: breadcrumbs, places: shortcuts, folders: directories, zips: backups, refused: errorMessage } = listing;
  const renderDirectory = ({ name, path }) =>
    renderButton(name, () => component.setState({ path }), ".quiet", { key: path });
  const renderBackup = ({ name, path }) =>
    renderButton(name, () => onSelectBackup(path), ".quiet.backup", { key: path });
  const statusText =
    errorMessage ??
    `${formatCount(listing.pictures, "picture")} and ${formatCount(directories.length, "folder")} here.`;
  return [
    h("div.row.places", {}, shortcuts.map(renderDirectory)),
    h("div.trail", {}, breadcrumbs.map(renderDirectory)),
    h("div.folders", {}, directories.map(renderDirectory), showsBackups && backups.map(renderBackup)),
    h("p.small", { role: "status" }, statusText),
  ];
}
