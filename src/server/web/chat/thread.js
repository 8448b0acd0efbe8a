// The branch of a conversation that is shown. It follows a growing answer until it is scrolled up.

import { button, byId, element, updateChildren } from "../dom.js";
import { AnswerView } from "./answer_view.js";
import { branchTo, childrenOf } from "./conversation.js";
import { QuestionView } from "./question_view.js";

/** @import { Answer } from "./answer.js" */
/** @import { Conversation, Message } from "./conversation.js" */

/**
 * Each takes a message's index.
 * @typedef {object} ThreadActions
 * @property {(index: number, text: string) => void} edit
 * @property {(index: number) => void} retry
 * @property {(index: number) => void} choose
 */

const NEAR_END_PIXELS = 40;

export class Thread {
  #scroller = byId("scroller");
  #list = byId("thread");
  #actions;
  /** @type {Map<Message, QuestionView | AnswerView>} */
  #views = new Map();

  /** @param {ThreadActions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /**
   * @param {Conversation} conversation
   * @param {Answer} [answer] The one that streams into it.
   */
  show(conversation, answer) {
    const wasAtEnd = this.#isAtEnd();
    const old = this.#views;
    this.#views = new Map();
    for (const index of branchTo(conversation, conversation.current)) {
      const message = conversation.messages[index];
      const view = old.get(message) ?? this.#viewOf(message, index);
      if (view instanceof AnswerView && (!old.has(message) || view.element.ariaBusy)) {
        view.update(answer?.message === message ? answer : undefined);
      }
      updateChildren(
        view.versions,
        this.#versionsOf(childrenOf(conversation, message.parent), index),
      );
      this.#views.set(message, view);
      old.delete(message);
    }
    // The views that stay are a common start, and keep their focus and their folds.
    old.forEach((view) => view.element.remove());
    for (const view of this.#views.values()) {
      if (!view.element.isConnected) {
        this.#list.append(view.element);
      }
    }
    byId("welcome").hidden = this.#views.size > 0;
    if (wasAtEnd) {
      this.scrollToEnd();
    }
  }

  /** @param {Answer} answer It may belong to a branch that is not shown. */
  showGrowth(answer) {
    const view = this.#views.get(answer.message);
    const wasAtEnd = this.#isAtEnd();
    if (view instanceof AnswerView && view.element.ariaBusy) {
      view.update(answer);
    }
    if (wasAtEnd) {
      this.scrollToEnd();
    }
  }

  scrollToEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  editLastQuestion() {
    [...this.#views.values()].findLast((view) => view instanceof QuestionView)?.edit();
  }

  #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    return scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
  }

  /**
   * @param {Message} message
   * @param {number} index
   */
  #viewOf(message, index) {
    return message.role === "user"
      ? new QuestionView(message, (text) => this.#actions.edit(index, text))
      : new AnswerView(message, () => this.#actions.retry(index));
  }

  /**
   * @param {number[]} siblings
   * @param {number} index
   */
  #versionsOf(siblings, index) {
    const place = siblings.indexOf(index);
    /**
     * @param {string} arrow
     * @param {string} ariaLabel
     * @param {number | undefined} other
     */
    const step = (arrow, ariaLabel, other) =>
      button(arrow, () => this.#choose(other ?? index), {
        ariaLabel,
        disabled: other === undefined,
      });
    return siblings.length < 2
      ? []
      : [
          step("‹", "Earlier version", siblings[place - 1]),
          element("span", {}, `${place + 1} / ${siblings.length}`),
          step("›", "Later version", siblings[place + 1]),
        ];
  }

  /** @param {number} index */
  #choose(index) {
    const before = new Set(this.#views.values());
    this.#actions.choose(index);
    const chosen = [...this.#views.values()].find((view) => !before.has(view));
    [...(chosen?.versions.querySelectorAll("button") ?? [])]
      .find((each) => !each.disabled)
      ?.focus();
  }
}
