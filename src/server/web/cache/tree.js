// The prefix tree as a table. Each row draws a line along the tokens, from its parent to itself.

import { element, styled } from "../dom.js";
import { formatBytes, formatCount, formatNumber } from "../format.js";

/**
 * A node without a role is a fork, which holds no state.
 * @typedef {object} TreeNode
 * @property {number | null} parent
 * @property {number} n_tokens
 * @property {string | null} role
 * @property {number} bytes
 * @property {number} added_bytes
 */

const ROLES = new Map([
  ["boundary", "The end of a system prompt, or what many conversations share. Evicted last."],
  ["ordinary", "The end of a prompt or an answer."],
  ["hint", "A guess at where an edit may start."],
  ["checkpoint", "Taken on the way, or left behind by its conversation. Evicted first."],
  ["fork", "Paths part here, but no state is saved."],
]);

function head() {
  return element(
    "tr",
    {},
    element("th", {}, "Role"),
    element("th", { className: "path" }, "Path"),
    element("th", { className: "number" }, "Tokens"),
    element("th", { className: "number optional", title: "With what it shares" }, "Holds"),
    element("th", { className: "number", title: "What no row above holds too" }, "Adds"),
  );
}

/** @param {{nodes: TreeNode[], omitted_states: number}} tree */
export function renderTree({ nodes, omitted_states }) {
  if (nodes.length === 0) {
    return [element("p", { className: "empty" }, "No state is saved yet.")];
  }
  const longest = Math.max(...nodes.map((node) => node.n_tokens));
  const rows = nodes.map(({ parent, n_tokens, role, bytes, added_bytes }, index) => {
    const kind = role ?? "fork";
    const start = parent === null ? 0 : nodes[parent].n_tokens;
    const ariaLabel = `From token ${formatNumber(start)}`;
    const line = styled(element("span", { role: "img", ariaLabel }), {
      from: start / longest,
      to: n_tokens / longest,
      rise: index - (parent ?? index),
    });
    return element(
      "tr",
      { className: `role-${kind}` },
      element(
        "td",
        { title: ROLES.get(kind) ?? "" },
        element("span", { className: "swatch" }, kind),
      ),
      element("td", { className: "path" }, line),
      element("td", { className: "number" }, formatNumber(n_tokens)),
      element("td", { className: "number optional" }, role && formatBytes(bytes)),
      element("td", { className: "number" }, role && formatBytes(added_bytes)),
    );
  });
  const omitted =
    omitted_states > 0 ? `Not shown: ${formatCount(omitted_states, "older state")}.` : "";
  return [
    element("table", {}, element("thead", {}, head()), element("tbody", {}, ...rows)),
    element("p", { className: "hint" }, omitted),
  ];
}
