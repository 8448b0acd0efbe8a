// The memory budget by component: one bar of the whole, and a row for each part.

import { element, styled } from "../dom.js";
import { formatBytes } from "../format.js";

/** @typedef {{name: string, bytes: number}} Part */

const MEANINGS = new Map([
  ["weights", "The model"],
  ["scratch", "One step's working memory"],
  ["vocabulary", "The tokenizer"],
  ["requests", "Logits and samplers"],
  ["process", "Code, threads and buffers"],
  ["drafts", "The drafters"],
  ["device", "Shared with a GPU"],
  ["experts", "Those kept from the model's file"],
  ["cache in use", "Saved states and running requests"],
  ["cache free", "Taken page by page"],
]);

/**
 * @param {Part[]} budget
 * @param {number} usedCacheBytes
 * @param {{split: string, bytes: number} | null} experts
 */
export function renderBudget(budget, usedCacheBytes, experts) {
  // Pinned experts have a part of their own. Otherwise they live in the cache's.
  const guests = experts?.split === "adaptive" ? [{ name: "experts", bytes: experts.bytes }] : [];
  const takenBytes = usedCacheBytes + (guests[0]?.bytes ?? 0);
  const parts = budget.flatMap((part) =>
    part.name === "cache"
      ? [
          ...guests,
          { name: "cache in use", bytes: usedCacheBytes },
          { name: "cache free", bytes: Math.max(part.bytes - takenBytes, 0) },
        ]
      : [part],
  );
  const total = parts.reduce((sum, part) => sum + part.bytes, 0);
  const classOf = (/** @type {Part} */ part) => `part-${part.name.replaceAll(" ", "-")}`;
  const slices = parts.map((part) =>
    styled(element("span", { className: classOf(part), title: part.name }), {
      share: part.bytes / total,
    }),
  );
  /**
   * @param {Node | string} name
   * @param {string} meaning
   * @param {number} bytes
   */
  const row = (name, meaning, bytes) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, name),
      element("td", { className: "hint optional" }, meaning),
      element("td", { className: "number" }, formatBytes(bytes)),
    );
  const rows = parts.map((part) => {
    const name = element("span", { className: `swatch ${classOf(part)}` }, part.name);
    return row(name, MEANINGS.get(part.name) ?? "", part.bytes);
  });
  return [
    element("div", { className: "stack", ariaHidden: "true" }, ...slices),
    element(
      "table",
      {},
      element("tbody", {}, ...rows),
      element("tfoot", {}, row("total", "", total)),
    ),
  ];
}
