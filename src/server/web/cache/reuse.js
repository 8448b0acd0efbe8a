// The latest requests as columns, each split into reused and computed tokens.

import { element, styled } from "../dom.js";
import { formatCount, formatNumber, formatTime } from "../format.js";

/** @typedef {{time_ms: number, n_tokens: number, cache_n: number}} Reuse */

/**
 * @param {Reuse} reuse
 * @param {number} tallest
 */
function columnOf({ time_ms, n_tokens, cache_n }, tallest) {
  const title = `${formatTime(time_ms)}: ${formatNumber(cache_n)} of ${formatCount(n_tokens, "token")} reused`;
  return styled(element("span", { title }), {
    height: n_tokens / tallest,
    reused: cache_n / n_tokens,
  });
}

/** @param {Reuse[]} requests */
export function renderReuse(requests) {
  if (requests.length === 0) {
    return [element("p", { className: "empty" }, "No request has finished yet.")];
  }
  const tallest = Math.max(...requests.map((each) => each.n_tokens));
  const total = requests.reduce((sum, each) => sum + each.n_tokens, 0);
  const reused = requests.reduce((sum, each) => sum + each.cache_n, 0);
  const columns = requests.map((each) => columnOf(each, tallest));
  const ariaLabel = `The prompts of the last ${formatCount(requests.length, "request")}`;
  const ends = [requests[0], requests[requests.length - 1]];
  return [
    element("p", { className: "axis" }, formatCount(tallest, "token")),
    element("div", { className: "columns", role: "img", ariaLabel }, ...columns),
    element(
      "p",
      { className: "axis" },
      ...ends.map((end) => element("span", {}, formatTime(end.time_ms))),
    ),
    element(
      "p",
      { className: "legend" },
      element("span", { className: "swatch reused" }, `${formatNumber(reused)} reused`),
      element("span", { className: "swatch computed" }, `${formatNumber(total - reused)} computed`),
    ),
  ];
}
