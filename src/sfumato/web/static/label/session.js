// The state of one annotator's labelling session: the queue of questions, the undo history and the pending answer.

import { fetchJson, getPictureUrl, getThumbnailUrl } from "../api.js";
import { INITIAL_IMAGE_SIDE } from "../viewer.js";
import { enqueueAnswer, enqueueWithdrawal, flushOutbox } from "./outbox.js";

const PREFETCH_THRESHOLD = 6;
const PRELOADED_QUESTION_COUNT = 3;

/** A sequence of triplet questions. Call `submitAnswer`, `skipQuestion` and `undoAnswer` through `runAction`. */
export class LabelSession {
  /** The queue of `{ anchor, first, second }` work ids. The first element is the current question. */
  questions = [];
  /** A `{ question, receipt, note }` for each past question. A skipped question has no receipt. */
  history = [];
  /** The note for the current question. */
  note = "";
  /** The unacknowledged answer to the current question, as `{ receipt, choice, errorMessage }`, or null. */
  pendingAnswer = null;
  /** The reason that the last request for questions returned none, or null. */
  errorMessage = null;
  /** Whether an action is running. */
  isBusy = false;

  #useActiveLearning;
  #onChange;
  #prefetchPromise = null;

  /** Questions are random unless `useActiveLearning` is true. `onChange()` is called after the state changes. */
  constructor(annotator, useActiveLearning, onChange) {
    this.annotator = annotator;
    this.#useActiveLearning = useActiveLearning;
    this.#onChange = onChange;
    this.runAction(flushOutbox);
  }

  /** The number of questions that were answered, not skipped, in this session. */
  get answerCount() {
    return this.history.filter((entry) => entry.receipt).length;
  }

  /**
   * Runs `action`, and then refills the queue. It does nothing while another action is running, so that a key press
   * can only answer the question that was visible when it happened.
   */
  async runAction(action) {
    if (this.isBusy) {
      return;
    }
    this.isBusy = true;
    await action();
    this.#onChange();
    if (this.questions.length === 0) {
      await this.#prefetchQuestions();
    } else if (this.questions.length < PREFETCH_THRESHOLD) {
      this.#prefetchQuestions();
    }
    this.isBusy = false;
    this.#onChange();
    this.#preloadImages();
  }

  /** Flushes the outbox, and repeats a request for questions that returned none, unless an answer is pending. */
  resume() {
    if (this.pendingAnswer) {
      return;
    }
    if (this.errorMessage) {
      this.runAction(flushOutbox);
    } else {
      flushOutbox();
    }
  }

  /** Loads the images of the next few questions into the browser's cache. */
  #preloadImages() {
    const workIds = this.questions.slice(1, 1 + PRELOADED_QUESTION_COUNT).flatMap(Object.values);
    for (const id of workIds) {
      new Image().src = getThumbnailUrl(id);
      new Image().src = getPictureUrl(id, INITIAL_IMAGE_SIDE);
    }
  }

  /** Appends questions to the queue. Concurrent calls share one request. */
  #prefetchQuestions() {
    this.#prefetchPromise ??= this.#fetchQuestions().finally(() => {
      this.#prefetchPromise = null;
    });
    return this.#prefetchPromise;
  }

  async #fetchQuestions() {
    try {
      const questions = await fetchJson("questions", { annotator: this.annotator, chosen: this.#useActiveLearning });
      this.questions.push(...questions);
      this.errorMessage = questions.length > 0 ? null : "You have answered every question that these works allow.";
    } catch (error) {
      this.errorMessage = error.message;
    }
  }

  /** Puts `choice` in the outbox as the pending answer. An earlier attempt is withdrawn, since it may have arrived. */
  storeAnswer(choice) {
    if (this.pendingAnswer) {
      enqueueWithdrawal(this.pendingAnswer.receipt);
    }
    const receipt = enqueueAnswer({ ...this.questions[0], choice, annotator: this.annotator, note: this.note });
    this.pendingAnswer = { ...this.pendingAnswer, choice, receipt };
  }

  /** Answers the current question, and advances if the server acknowledges it. Otherwise the answer stays pending. */
  async submitAnswer(choice) {
    if (this.questions.length === 0) {
      return;
    }
    this.storeAnswer(choice);
    try {
      await flushOutbox(this.pendingAnswer.receipt);
      this.#advanceQueue(this.pendingAnswer.receipt);
    } catch (error) {
      this.pendingAnswer.errorMessage = error.message;
    }
  }

  #advanceQueue(receipt) {
    this.history.push({ question: this.questions.shift(), receipt, note: this.note });
    this.pendingAnswer = null;
    this.note = "";
  }

  /** Withdraws any pending answer, and advances without answering. */
  async skipQuestion() {
    await this.#withdrawAnswer(this.pendingAnswer);
    if (this.questions.length > 0) {
      this.#advanceQueue();
    }
  }

  /** Withdraws the pending answer if there is one. Otherwise, returns to the last question and withdraws its answer. */
  async undoAnswer() {
    if (this.pendingAnswer) {
      await this.#withdrawAnswer(this.pendingAnswer);
      return;
    }
    const lastEntry = this.history.pop();
    if (!lastEntry) {
      return;
    }
    await this.#withdrawAnswer(lastEntry);
    this.questions.unshift(lastEntry.question);
    this.note = lastEntry.note;
  }

  async #withdrawAnswer(answer) {
    this.pendingAnswer = null;
    if (!answer?.receipt) {
      return;
    }
    enqueueWithdrawal(answer.receipt);
    await flushOutbox();
  }
}
