// The review list of artists, which merges and separates the spellings of their names.

import { fetchJson } from "../api.js";
import { openFormDialog, renderButton, renderDatalist, renderField, renderForm } from "../controls.js";
import { h } from "../dom.js";
import { formatCount } from "../format.js";
import { submitDecision } from "../sync.js";
import { renderItemBody } from "./items.js";

/** Lists groups of spellings that count as one artist. */
export const artistList = {
  title: "Artists",
  description:
    "Spellings that are counted as one artist. Search to find any other. Namesakes are told apart by their life dates.",
  getItemKey: (spellings) => spellings[0].artist_name,
  renderControls: renderArtistSearch,
  renderItem: renderArtistItem,
};

function renderArtistSearch({ query, updateQuery }) {
  return renderForm(
    ".row",
    updateQuery,
    h("input", {
      type: "search",
      name: "text",
      value: query.text,
      placeholder: "Titian",
      ariaLabel: "Find an artist",
      maxLength: 500,
    }),
    h("button", {}, "Find"),
  );
}

function renderArtistItem(spellings, { renderAction }) {
  const artistName = spellings[0].artist_name;
  const spellingRows = spellings.map((entry) => renderSpelling(entry, renderAction));
  const spellingTexts = spellings.map((entry) => entry.spelling);
  return [
    renderItemBody(artistName, spellingRows),
    renderButton("Merge with…", () => openMergeDialog(artistName, spellingTexts)),
  ];
}

function renderSpelling({ spelling, pictures: pictureCount, merged, by_hand: isManual }, renderAction) {
  let action = null;
  if (isManual) {
    action = renderAction(
      "Take back my decision",
      () => submitMerge(spelling, null, `${spelling} is left to Sfumato.`),
      ".quiet",
    );
  } else if (merged) {
    action = renderAction("Keep apart", () => submitMerge(spelling, spelling, `${spelling} is kept apart.`), ".quiet");
  }
  return h(
    "div.row.spread",
    { key: spelling },
    h("span", {}, spelling, h("span.soft", {}, ` · ${formatCount(pictureCount, "picture")}`)),
    action,
  );
}

/**
 * Merges `spelling`, which is a string or an array of them, into `targetName`. Merging a spelling into itself keeps it
 * separate, and a null `targetName` restores automatic grouping.
 */
function submitMerge(spelling, targetName, message) {
  return submitDecision("POST", "review/artists", { spelling, same_as: targetName }, message);
}

function openMergeDialog(artistName, spellings) {
  const renderFields = (component) => {
    const text = component.state.searchText?.trim();
    const matches = component.loadResource("matches", [text], () =>
      text ? fetchJson("review/artists", { text }) : { items: [] },
    );
    const suggestions = (matches.value?.items ?? [])
      .map((group) => group[0].artist_name)
      .filter((name) => name !== artistName);
    const oninput = (event) => component.setState({ searchText: event.target.value });
    return [
      renderField(
        "Under this artist's name",
        h("input", { name: "other", required: true, list: "artists", autocomplete: "off", maxLength: 500, oninput }),
      ),
      renderDatalist("artists", suggestions),
    ];
  };
  const handleSubmit = ({ other: targetName }) =>
    submitMerge(spellings, targetName.trim(), `${artistName} now counts as ${targetName}.`);
  openFormDialog(`Merge ${artistName}`, renderFields, "Merge", handleSubmit);
}
