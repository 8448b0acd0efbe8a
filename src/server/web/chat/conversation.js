// A conversation, in the form that is saved (docs/web.md). Its messages make a tree: an edit or a
// retry adds a sibling, so neither loses anything.

export const VERSION = 1;
const LONGEST_TITLE = 80;
export const TIMING_NAMES = /** @type {const} */ ([
  "cache_n",
  "prompt_n",
  "predicted_n",
  "predicted_per_second",
]);

/** @typedef {Record<(typeof TIMING_NAMES)[number], number>} Timings */

/**
 * @typedef {object} Message
 * @property {number | null} parent The index of an earlier message.
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [reasoning]
 * @property {string} [model]
 * @property {string} [ending] The server's finish reason, "loop", "stopped" or "failed".
 * @property {string} [error]
 * @property {Timings} [timings]
 */

/**
 * @typedef {object} Conversation
 * @property {number} version
 * @property {number} updated In milliseconds since 1970.
 * @property {string} system
 * @property {Message[]} messages
 * @property {number | null} current The last message of the branch that is shown.
 */

/** @returns {Conversation} */
export function newConversation() {
  return { version: VERSION, updated: Date.now(), system: "", messages: [], current: null };
}

/**
 * @param {any} value
 * @param {number} limit
 */
const isIndexBelow = (value, limit) => Number.isInteger(value) && value >= 0 && value < limit;

/**
 * @param {any} message
 * @param {number} index
 */
function isMessage(message, index) {
  return (
    ["user", "assistant"].includes(message?.role) &&
    (message.parent === null || isIndexBelow(message.parent, index)) &&
    typeof message.content === "string" &&
    ["reasoning", "model", "ending", "error"].every(
      (name) => typeof (message[name] ?? "") === "string",
    ) &&
    (!message.timings || TIMING_NAMES.every((name) => Number.isFinite(message.timings[name])))
  );
}

/**
 * Members that it does not know are kept, and so are saved again.
 * @param {string} text
 * @returns {Conversation}
 * @throws {Error} With the reason, if this version cannot read it.
 */
export function parseConversation(text) {
  let value = null;
  try {
    value = JSON.parse(text);
  } catch {
    // It is reported as damaged below.
  }
  if (value?.version > VERSION) {
    throw new Error("Saved by a newer Cairn");
  }
  const isWhole =
    value?.version === VERSION &&
    Number.isFinite(value.updated) &&
    typeof value.system === "string" &&
    Array.isArray(value.messages) &&
    value.messages.every(isMessage) &&
    isIndexBelow(value.current, value.messages.length);
  if (!isWhole) {
    throw new Error("Damaged conversation");
  }
  return value;
}

/**
 * The indices of the messages from the first to `last`.
 * @param {Conversation} conversation
 * @param {number | null} last
 */
export function branchTo({ messages }, last) {
  const branch = [];
  for (let index = last; index !== null; index = messages[index].parent) {
    branch.push(index);
  }
  return branch.reverse();
}

/**
 * @param {Conversation} conversation
 * @param {number | null} parent
 */
export function childrenOf({ messages }, parent) {
  return messages.flatMap((message, index) => (message.parent === parent ? [index] : []));
}

/**
 * Adds a message and shows its branch.
 * @param {Conversation} conversation
 * @param {Message} message
 */
export function addMessage(conversation, message) {
  conversation.updated = Date.now();
  conversation.current = conversation.messages.push(message) - 1;
  return conversation.current;
}

/**
 * Shows the newest branch through a message.
 * @param {Conversation} conversation
 * @param {number} index
 */
export function showBranchOf(conversation, index) {
  /** @type {number | undefined} */
  let next = index;
  while (next !== undefined) {
    conversation.current = next;
    next = childrenOf(conversation, next).at(-1);
  }
}

/** @param {Conversation} conversation */
export function titleOf(conversation) {
  const [first] = branchTo(conversation, conversation.current);
  const start = conversation.messages[first]?.content.trim().slice(0, 2 * LONGEST_TITLE) ?? "";
  return [...start.replace(/\s+/g, " ")].slice(0, LONGEST_TITLE).join("") || "Untitled";
}
