// One question's answer, as a bar for each option.

import { element, styled } from "../dom.js";
import { formatNumber, formatPercent } from "../format.js";

/** @import { Question } from "./question_form.js" */

/**
 * Which members it has depends on the question's type.
 * @typedef {object} Decision
 * @property {number} noul
 * @property {Record<string, number>} probabilities
 * @property {number} [score]
 * @property {number} [confidence]
 * @property {number} option_mass
 */

/**
 * @param {Question} question
 * @param {Decision} decision
 * @returns {[string, number][]}
 */
function probabilitiesOf({ type, options }, { noul, probabilities }) {
  return type === "noul"
    ? [
        ["Yes", noul],
        ["No", 1 - noul],
      ]
    : options.map((name, level) => [name, probabilities[type === "score" ? level : name]]);
}

/**
 * @param {Question} question
 * @param {Decision} decision
 */
export function renderBars(question, decision) {
  const probabilities = probabilitiesOf(question, decision);
  const highest = Math.max(...probabilities.map(([, probability]) => probability));
  const rows = probabilities.map(([name, probability]) =>
    element(
      "li",
      { className: probability === highest ? "likeliest" : "" },
      element("span", { className: "name" }, name),
      styled(element("span", { className: "bar" }), { share: probability }),
      element("span", { className: "number" }, formatPercent(probability, 1)),
    ),
  );
  const { score, confidence, option_mass } = decision;
  const facts = [
    score !== undefined && `Score ${formatNumber(score, 2)} from 0 to ${rows.length - 1}`,
    confidence !== undefined && `Confidence ${formatNumber(confidence, 2)}`,
    `Option mass ${formatPercent(option_mass)}`,
  ];
  return element(
    "article",
    {},
    element("h3", {}, question.text),
    element("ul", {}, ...rows),
    element("p", { className: "hint" }, facts.filter(Boolean).join(" · ")),
  );
}
