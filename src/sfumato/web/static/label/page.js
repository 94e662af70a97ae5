// The Label page, which collects triplet answers: which of two works is nearer in style to an anchor work.
// `localStorage.annotator` holds the annotator's name, and `localStorage.questions` the sampling mode.

import { renderResource } from "../component.js";
import { openFormDialog, renderButton, renderField, renderForm, renderSelect } from "../controls.js";
import { h } from "../dom.js";
import { formatCount, formatPercent } from "../format.js";
import { serverStatus } from "../sync.js";
import { PictureViewer } from "../viewer.js";
import { renderEmptyState, renderTable } from "../widgets.js";
import { LabelSession } from "./session.js";
import { openTrainingDialog } from "./training.js";

// The values of an answer's `choice`.
const CHOICE_TIE = 0;
const CHOICE_FIRST = 1;
const CHOICE_SECOND = 2;
const CHOICE_LABELS = {
  [CHOICE_TIE]: "too close to call",
  [CHOICE_FIRST]: "the left one",
  [CHOICE_SECOND]: "the right one",
};
const SAMPLING_MODES = [
  ["chosen", "Chosen by Sfumato"],
  ["random", "Random"],
];

/** Renders the current question, or asks for the annotator's name on the first visit. */
export function renderPage(component) {
  const { annotator, questions: samplingMode } = localStorage;
  if (!annotator) {
    return renderWelcome(component);
  }
  const session = component.memoize(
    "session",
    [annotator, samplingMode],
    () => new LabelSession(annotator, samplingMode !== "random", () => component.scheduleRender()),
  );
  attachKeyboardShortcuts(component, session);
  // The revision changes when the server is reachable again or has more works, so the session can resume.
  component.memoize("resume", [component.revision], () => session.resume());

  const [question] = session.questions;
  if (!question && session.errorMessage && session.history.length === 0) {
    return renderEmptyState("Nothing to ask yet", session.errorMessage);
  }
  return h(
    "div.label",
    {},
    renderHeader(component, session),
    question ? renderTriplet(component, session, question) : h("p.soft.empty", {}, session.errorMessage ?? "Choosing…"),
    renderFooter(component, session),
  );
}

/** Adds one key listener for the lifetime of `component`, which acts on the most recent `session`. */
function attachKeyboardShortcuts(component, session) {
  const sessionReference = component.memoize("keyboardShortcuts", [], () => {
    const reference = { current: session };
    addEventListener("keydown", (event) => handleKeyDown(event, reference.current), { signal: component.signal });
    return reference;
  });
  sessionReference.current = session;
}

function renderHeader(component, session) {
  return h(
    "header.row.spread",
    {},
    h("h1", {}, "Which of the two is nearer in style?"),
    h(
      "div.row",
      {},
      h("span.soft", { role: "status" }, `${formatCount(session.answerCount, "answer")} this sitting`),
      renderButton(session.annotator, () => openAnnotatorDialog(component), ".who"),
      renderButton("Learn from my answers", () => openTrainingDialog(session.annotator), ".primary"),
    ),
  );
}

function renderFooter(component, session) {
  const renderShortcutButton = (label, key, action) =>
    renderButton([`${label} `, h("kbd", {}, key)], () => session.runAction(action));
  return h(
    "footer.row",
    {},
    session.pendingAnswer?.errorMessage && renderUnsavedNotice(session),
    renderShortcutButton("Too close", "↓", () => session.submitAnswer(CHOICE_TIE)),
    renderShortcutButton("Skip", "S", () => session.skipQuestion()),
    renderShortcutButton("Undo", "U", () => session.undoAnswer()),
    renderNoteInput(component, session),
  );
}

function renderUnsavedNotice(session) {
  const { choice, errorMessage } = session.pendingAnswer;
  const reason = serverStatus.connectionError ?? errorMessage;
  return h(
    "div.notice.row.spread",
    { role: "alert" },
    h("span", {}, `Your answer, ${CHOICE_LABELS[choice]}, is not saved yet, and is kept here. ${reason}`),
    renderButton("Try again", () => session.runAction(() => session.submitAnswer(choice))),
  );
}

function renderTriplet(component, session, question) {
  const renderPicture = (role, altText) => {
    const createViewer = () => new PictureViewer(question[role], altText, { panWithArrowKeys: false });
    return component.memoize(role, [question], createViewer).element;
  };
  const renderCandidate = (role, label, choice) =>
    h(
      "figure",
      {},
      renderPicture(role, CHOICE_LABELS[choice]),
      renderButton(label, () => session.runAction(() => session.submitAnswer(choice))),
    );
  return h(
    "div.triplet",
    {},
    renderCandidate("first", "← This one", CHOICE_FIRST),
    h("figure.anchor", {}, renderPicture("anchor", "The work to match"), h("figcaption", {}, "Nearer to this")),
    renderCandidate("second", "This one →", CHOICE_SECOND),
  );
}

function renderNoteInput(component, session) {
  const oninput = (event) => {
    session.note = event.target.value;
    component.scheduleRender();
  };
  const onchange = () => {
    // An answer that failed to send is stored again, with the edited note.
    if (session.pendingAnswer?.errorMessage && !session.isBusy) {
      session.storeAnswer(session.pendingAnswer.choice);
    }
  };
  return h("input", {
    id: "note",
    value: session.note,
    oninput,
    onchange,
    placeholder: "A note, then Enter",
    ariaLabel: "Note",
    maxLength: 5000,
  });
}

function handleKeyDown(event, session) {
  const { key, target } = event;
  const noteInput = document.getElementById("note");
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (event.repeat || hasModifier || target.closest("dialog") || !noteInput) {
    return;
  }
  const isCharacter = key.length === 1;
  if (target === noteInput) {
    if (key === "Enter" || key === "Escape") {
      noteInput.blur();
    }
    // The input handles characters, and also the arrow keys once it has text to move the caret through.
    if (isCharacter || noteInput.value) {
      return;
    }
  }
  const actionsByKey = {
    ArrowLeft: () => session.submitAnswer(CHOICE_FIRST),
    ArrowRight: () => session.submitAnswer(CHOICE_SECOND),
    ArrowDown: () => session.submitAnswer(CHOICE_TIE),
    s: () => session.skipQuestion(),
    u: () => session.undoAnswer(),
    n: () => noteInput.focus(),
  };
  const action = actionsByKey[isCharacter ? key.toLowerCase() : key];
  if (!action) {
    return;
  }
  event.preventDefault();
  noteInput.blur();
  session.runAction(action);
}

function renderNameField(label) {
  return renderField(
    label,
    h("input", {
      name: "annotator",
      value: localStorage.annotator,
      required: true,
      maxLength: 200,
      pattern: ".*\\S.*",
    }),
  );
}

function saveAnnotatorSettings(component, { annotator, questions: samplingMode = "chosen" }) {
  localStorage.annotator = annotator.trim();
  localStorage.questions = samplingMode;
  component.scheduleRender();
}

function renderWelcome(component) {
  return h(
    "div.empty",
    {},
    h("h1", {}, "Teach it your eye"),
    h(
      "p",
      {},
      "You will see three works with no captions, and say which of two is nearer in style to the third. A few questions come twice, to measure agreement.",
    ),
    renderForm(
      ".fields",
      (values) => saveAnnotatorSettings(component, values),
      renderNameField("Your name, which is kept with your answers"),
      h("button.primary", {}, "Begin"),
    ),
  );
}

function openAnnotatorDialog(pageComponent) {
  const renderFields = (dialogComponent) => [
    renderResource(dialogComponent.fetchResource("annotators"), renderAnnotatorTable),
    renderNameField("Your name"),
    renderField(
      "Questions",
      renderSelect(SAMPLING_MODES, localStorage.questions ?? "chosen", null, { name: "questions" }),
    ),
  ];
  openFormDialog("Who is answering", renderFields, "Go on", (values) => saveAnnotatorSettings(pageComponent, values));
}

function renderAnnotatorTable(annotators) {
  if (annotators.length === 0) {
    return null;
  }
  const rows = annotators.map((statistics) => [
    statistics.annotator || "Unnamed",
    statistics.answers,
    formatAgreement(statistics.agrees_self, statistics.repeats_self),
    formatAgreement(statistics.agrees_others, statistics.repeats_others),
  ]);
  return renderTable("Annotators", ["Name", "Answers", "Agrees with self", "With others"], rows);
}

function formatAgreement(fraction, repeatCount) {
  return repeatCount ? `${formatPercent(fraction)} of ${repeatCount}` : "no repeats yet";
}
