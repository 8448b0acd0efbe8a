// The decisions view: sends a state and its questions to /v1/systemone.

import { request } from "../api.js";
import { byId } from "../dom.js";
import { describeError, formatCount, formatNumber, sentence } from "../format.js";
import { renderBars } from "./bars.js";
import { QuestionForm, questionJson } from "./question_form.js";

/** @import { ModelPicker } from "../models.js" */

const EXAMPLES = [
  { type: "noul", text: "Should someone be woken now?", options: [] },
  { type: "choice", text: "Which team should act?", options: ["Databases", "Web design", "Sales"] },
  {
    type: "score",
    text: "How urgent is it?",
    options: ["It can wait", "Today", "Within the hour"],
  },
];

export class DecisionsView {
  #questions = new QuestionForm(EXAMPLES);
  #aborter = new AbortController();
  #models;

  /** @param {ModelPicker} models */
  constructor(models) {
    this.#models = models;
    const form = byId("decision-form", HTMLFormElement);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#decide();
    };
    form.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
        event.preventDefault();
        form.requestSubmit();
      }
    };
  }

  async #decide() {
    const { questions } = this.#questions;
    if (questions.length === 0) {
      this.#show("", "Add a question first.");
      return;
    }
    const asked = questions.map((question, index) => `"${index + 1}":${questionJson(question)}`);
    const model = JSON.stringify(this.#models.name);
    const state = JSON.stringify(byId("state", HTMLTextAreaElement).value);
    const body = `{"model":${model},"state":${state},"option_mass":true,"questions":{${asked}}}`;

    this.#aborter.abort();
    const { signal } = (this.#aborter = new AbortController());
    this.#show("Deciding…", "");
    try {
      const { answers, timings, warning } = await request("v1/systemone", body, signal);
      this.#show(
        `${formatNumber(timings.prompt_ms)} ms · ${formatCount(timings.prompt_n, "token")} read · ${formatNumber(timings.cache_n)} cached`,
        warning ? sentence(warning) : "",
        questions.map((question, index) => renderBars(question, answers[index + 1])),
      );
    } catch (error) {
      if (!signal.aborted) {
        this.#show("", describeError(error));
      }
    }
    this.#models.refresh();
  }

  /**
   * @param {string} status
   * @param {string} notice
   * @param {HTMLElement[]} answers
   */
  #show(status, notice, answers = []) {
    byId("decision-status").textContent = status;
    byId("decision-notice").textContent = notice;
    byId("answers").replaceChildren(...answers);
    byId("decision-result").scrollIntoView({ block: "nearest" }); // On a phone it is below the form.
  }
}
