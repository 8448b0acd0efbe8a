// The list of questions to edit, and their JSON for /v1/systemone.

import { button, byId, element } from "../dom.js";

/** @typedef {{type: string, text: string, options: string[]}} Question */

const TYPES = [
  { type: "noul", label: "Yes or no", hint: "" },
  { type: "choice", label: "Choice", hint: "Options, one a line" },
  { type: "score", label: "Score", hint: "Levels, one a line, the lowest first" },
];

/** @param {string} text */
function linesOf(text) {
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}

/**
 * @param {string} type
 * @param {string[]} options
 */
function faultIn(type, options) {
  const repeated = options.find((option, index) => options.indexOf(option) !== index);
  if (type === "noul") {
    return "";
  }
  if (options.length < 2) {
    return "Give at least two, one a line.";
  }
  return repeated ? `“${repeated}” is there twice.` : "";
}

/** @param {Question} question */
export function questionJson({ type, text, options }) {
  // JSON.stringify would move names such as "10" to the front, and the order affects the answer.
  const names = `{${options.map((name) => `${JSON.stringify(name)}:null`).join(",")}}`;
  const criteria = type === "choice" ? names : JSON.stringify(type === "score" ? options : null);
  return `{"type":"${type}","instructions":${JSON.stringify(text)},"criteria":${criteria}}`;
}

export class QuestionForm {
  /** @type {Map<HTMLElement, () => Question>} */
  #readers = new Map();

  /** @param {Question[]} examples */
  constructor(examples) {
    examples.forEach((example) => this.#add(example));
    byId("add-question").onclick = () => this.#add({ type: "noul", text: "", options: [] }).focus();
  }

  get questions() {
    return [...this.#readers.values()].map((read) => read());
  }

  /**
   * @param {Question} question
   * @returns {HTMLElement} The field for its text.
   */
  #add(question) {
    const text = element("input", {
      value: question.text,
      required: true,
      ariaLabel: "Question",
      placeholder: "A question about the state",
    });
    const choices = TYPES.map(({ type, label }) => element("option", { value: type }, label));
    const type = element("select", { ariaLabel: "Type" }, ...choices);
    const options = element("textarea", { value: question.options.join("\n"), rows: 3 });
    const remove = () => {
      this.#readers.delete(group);
      group.remove();
      byId("add-question").focus();
    };
    const group = element(
      "fieldset",
      {},
      text,
      type,
      button("×", remove, { title: "Remove", ariaLabel: "Remove the question" }),
      options,
    );
    const check = () => {
      options.placeholder = options.ariaLabel = TYPES[type.selectedIndex].hint;
      options.hidden = type.value === "noul";
      options.setCustomValidity(faultIn(type.value, linesOf(options.value)));
    };
    type.value = question.type;
    group.oninput = check;
    check();
    this.#readers.set(group, () => ({
      type: type.value,
      text: text.value,
      options: linesOf(options.value),
    }));
    byId("questions").append(group);
    return text;
  }
}
