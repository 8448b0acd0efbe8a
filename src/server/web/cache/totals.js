// The headline figures of /status.

import { element } from "../dom.js";
import { formatBytes, formatCount, formatNumber, formatPercent } from "../format.js";

/**
 * @typedef {object} Experts
 * @property {string} split
 * @property {number} entries
 * @property {number} total_entries
 * @property {number} bytes
 * @property {number} capacity_bytes
 * @property {number} hits
 * @property {number} misses
 * @property {number} read_bytes
 * @property {number} wait_seconds
 * @property {number} states_given_up
 */

/**
 * @typedef {object} Status
 * @property {{entries: number, bytes: number, capacity_bytes: number, evictions: number}} state
 * @property {{reused_tokens: number}} cache
 * @property {{entries: number, bytes: number, capacity_bytes: number} | null} disk
 * @property {Experts | null} experts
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

/** @param {Experts} experts */
function expertTiles(experts) {
  const uses = experts.hits + experts.misses;
  return [
    tile(
      "Expert hits",
      uses > 0 ? formatPercent(experts.hits / uses) : "–",
      `${formatNumber(experts.hits)} of ${formatCount(uses, "use")}`,
    ),
    tile(
      "Experts in memory",
      formatBytes(experts.bytes),
      `${formatNumber(experts.entries)} of ${formatCount(experts.total_entries, "expert")}`,
    ),
    tile(
      "Experts read",
      formatBytes(experts.read_bytes),
      `Steps waited ${formatNumber(experts.wait_seconds, 1)} s`,
    ),
    tile(
      "Room for experts",
      formatBytes(experts.capacity_bytes),
      experts.split === "pinned"
        ? "Pinned by --expert-cache"
        : `Adaptive; ${formatCount(experts.states_given_up, "state")} gave way`,
    ),
  ];
}

/** @param {Status} status */
export function renderTotals({ state, cache, disk, experts, scheduler, metrics }) {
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
    ...(experts ? expertTiles(experts) : []),
  ];
}
