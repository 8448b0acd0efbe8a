// Recent cache misses, with their causes and places.

import { element } from "../dom.js";
import { formatCount, formatNumber, formatTime, sentence } from "../format.js";

/**
 * @typedef {object} Miss
 * @property {number} time_ms
 * @property {number} n_tokens
 * @property {number} cache_n
 * @property {string} reason
 * @property {string} explanation
 * @property {number} token
 * @property {number | null} message
 * @property {string | null} role
 * @property {number} lost_n
 */

/** @param {Miss} miss */
function describePlace({ token, message, role }) {
  const passage =
    message !== null ? `, in messages[${message}] (${role})` : role ? ", in the tools" : "";
  return `At token ${formatNumber(token)}${passage}.`;
}

/** @param {Miss} miss */
function rowOf(miss) {
  const counts = `${formatNumber(miss.cache_n)} of ${formatCount(miss.n_tokens, "token")} reused, ${formatNumber(miss.lost_n)} lost.`;
  return element(
    "li",
    {},
    element("code", {}, miss.reason),
    element(
      "p",
      {},
      sentence(miss.explanation),
      element("span", { className: "hint" }, `${describePlace(miss)} ${counts}`),
    ),
    element("time", { className: "hint" }, formatTime(miss.time_ms)),
  );
}

/** @param {Miss[]} misses The oldest first. */
export function renderMisses(misses) {
  return misses.length === 0
    ? [element("p", { className: "empty" }, "No request has missed the cache.")]
    : [element("ol", {}, ...misses.map(rowOf).reverse())];
}
