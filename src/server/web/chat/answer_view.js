// The assistant's message: the prefill's progress, the folded reasoning, the text and its speed.

import { copyButton } from "../clipboard.js";
import { button, element, updateChildren } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { renderMarkdown } from "../markdown/blocks.js";

/** @import { Answer } from "./answer.js" */
/** @import { Message } from "./conversation.js" */

const ENDINGS = new Map([
  [undefined, "The answer was interrupted."],
  ["stopped", "Stopped."],
  ["length", "Cut off: the answer reached the token limit or the end of the context."],
  ["loop", "Cut off: the model was repeating itself."],
]);

/** @param {Message} message */
function describeSpeed({ timings }) {
  if (!timings) {
    return [];
  }
  const { cache_n, prompt_n, predicted_n, predicted_per_second } = timings;
  const speed = predicted_n > 1 ? ` at ${formatNumber(predicted_per_second, 1)}/s` : "";
  return [
    formatCount(predicted_n, "token") + speed,
    `${formatNumber(cache_n)} of ${formatCount(cache_n + prompt_n, "prompt token")} cached`,
  ];
}

/** @param {Answer["progress"]} progress */
function describeProgress(progress) {
  if (!progress) {
    return "Waiting for the model";
  }
  const { processed, total, cache } = progress;
  const cached = cache > 0 ? `, ${formatNumber(cache)} cached` : "";
  return `Reading the prompt: ${formatNumber(processed)} of ${formatCount(total, "token")}${cached}`;
}

export class AnswerView {
  #bar = element("progress", { ariaLabel: "Prompt read" });
  #barText = element("span");
  #progress = element("p", { className: "prefill" }, this.#bar, this.#barText);
  #summary = element("summary");
  #thoughts = element("div", { className: "markdown" });
  #fold = element("details", {}, this.#summary, this.#thoughts);
  #hurry = button("Answer now", () => this.#onHurry(), { className: "" });
  #reasoning = element("div", { className: "reasoning" }, this.#fold, this.#hurry);
  #text = element("div", { className: "markdown text" });
  #ending = element("p");
  #speed = element("span", { className: "speed" });
  #actions = element("span", { className: "actions" });
  /** @type {Answer | undefined} */
  #answer;

  /**
   * @param {Message} message
   * @param {() => void} onRetry
   */
  constructor(message, onRetry) {
    this.message = message;
    this.versions = element("span", { className: "versions" });
    this.#actions.append(
      this.versions,
      copyButton(() => message.content),
      button("Retry", onRetry),
    );
    this.#fold.ontoggle = () => this.#showThoughts();
    this.element = element(
      "article",
      { className: "assistant", ariaLabel: "Answer" },
      this.#progress,
      this.#reasoning,
      this.#text,
      this.#ending,
      element("footer", {}, this.#actions, this.#speed),
    );
  }

  /** @param {Answer} [answer] While it streams into the message. */
  update(answer) {
    const { content, reasoning, ending, error, model } = this.message;
    this.#answer = answer;
    this.element.ariaBusy = answer ? "true" : null;
    this.#actions.hidden = Boolean(answer);

    this.#progress.hidden = !answer || Boolean(content || reasoning);
    this.#barText.textContent = describeProgress(answer?.progress ?? null);
    if (answer?.progress) {
      this.#bar.value = answer.progress.processed / answer.progress.total;
    }

    const isThinking = Boolean(answer && !content);
    this.#reasoning.hidden = !reasoning;
    this.#summary.textContent = isThinking ? "Thinking…" : "Reasoning";
    this.#hurry.hidden = !isThinking || Boolean(answer?.isHurried);
    this.#showThoughts();

    updateChildren(this.#text, renderMarkdown(content));
    const hurryError = (isThinking && answer?.hurryError) || "";
    this.#ending.className = error || hurryError ? "notice" : "hint";
    this.#ending.textContent = answer ? hurryError : (error ?? ENDINGS.get(ending) ?? "");
    const facts = describeSpeed(this.message).map((fact) => element("span", {}, fact));
    updateChildren(this.#speed, facts);
    this.#speed.title = model ?? "";
  }

  #showThoughts() {
    if (this.#fold.open) {
      updateChildren(this.#thoughts, renderMarkdown(this.message.reasoning ?? ""));
    }
  }

  #onHurry() {
    this.#answer?.hurry().then(() => this.update(this.#answer));
    this.#summary.focus(); // The button is about to go.
    this.update(this.#answer);
  }
}
