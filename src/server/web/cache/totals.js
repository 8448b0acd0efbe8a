// The headline figures of /status.

import { element } from "../dom.js";
import { formatBytes, formatCount, formatNumber, formatPercent } from "../format.js";

/**
 * @typedef {object} Status
 * @property {{entries: number, bytes: number, capacity_bytes: number, evictions: number}} state
 * @property {{reused_tokens: number}} cache
 * @property {{entries: number, bytes: number, capacity_bytes: number} | null} disk
 * @property {{running: number, waiting: number}} scheduler
 * @property {{prompt_tokens: number}} metrics
 */

/**
 * @param {string} name
 * @param {string} value
 * @param {string} detail
 */
function tile(name, value, detail) {
  return element(
    "dl",
    { className: "card" },
    element("dt", {}, name),
    element("dd", { className: "value" }, value),
    element("dd", { className: "hint" }, detail),
  );
}

/** @param {Status} status */
export function renderTotals({ state, cache, disk, scheduler, metrics }) {
  const reused = cache.reused_tokens;
  const total = reused + metrics.prompt_tokens;
  return [
    tile(
      "Prompts reused",
      total > 0 ? formatPercent(reused / total) : "–",
      `${formatNumber(reused)} of ${formatCount(total, "token")}`,
    ),
    tile(
      "In memory",
      formatBytes(state.bytes),
      `${formatCount(state.entries, "state")}, ${formatNumber(state.evictions)} evicted`,
    ),
    disk
      ? tile(
          "On disk",
          formatBytes(disk.bytes),
          `${formatCount(disk.entries, "state")}, up to ${formatBytes(disk.capacity_bytes)}`,
        )
      : tile("On disk", "Off", "See --cache-disk"),
    tile(
      "Requests running",
      formatNumber(scheduler.running),
      `${formatNumber(scheduler.waiting)} waiting`,
    ),
  ];
}
