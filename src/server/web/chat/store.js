// Saved conversations, each under a key of its own in localStorage. Only remove() deletes one, and
// save() never writes over text that this tab has not read.

import { parseConversation } from "./conversation.js";

/** @import { Conversation } from "./conversation.js" */

/**
 * A conversation that this tab has open.
 * @typedef {object} Saved
 * @property {string} id
 * @property {Conversation} conversation
 * @property {string | null} text What was stored when this tab last read or wrote it.
 * @property {boolean} [isUnsaved] Storage refused it, so it is only in memory.
 */

/**
 * One that cannot be read has a `fault` in place of a conversation.
 * @typedef {{id: string, text: string, conversation?: Conversation, fault?: string}} Listed
 */

const PREFIX = "cairn.conversation.";

export function newId() {
  // randomUUID is missing over plain HTTP from another machine.
  return crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
}

/** @param {string} id */
function storedText(id) {
  try {
    return localStorage.getItem(PREFIX + id);
  } catch {
    return null;
  }
}

function storedIds() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return keys.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

export class ConversationStore {
  /** @type {Set<Saved>} */
  #unsaved = new Set();

  /** Whether any conversation is only in memory. */
  get hasUnsaved() {
    return this.#unsaved.size > 0;
  }

  /**
   * @param {string} id
   * @returns {Saved | null} Null if there is none that can be read.
   */
  open(id) {
    const { conversation, text } = this.#read(id);
    const unsaved = [...this.#unsaved].find((each) => each.id === id);
    return unsaved ?? (conversation ? { id, conversation, text } : null);
  }

  /** The latest first, and those that cannot be read last. */
  list() {
    const all = new Map(storedIds().map((id) => [id, this.#read(id)]));
    for (const { id, conversation } of this.#unsaved) {
      all.set(id, { id, conversation, text: JSON.stringify(conversation) });
    }
    const timeOf = (/** @type {Listed} */ listed) => listed.conversation?.updated ?? 0;
    return [...all.values()].sort((one, other) => timeOf(other) - timeOf(one));
  }

  /**
   * If another tab has changed it meanwhile, it gets a new id, so that both are kept.
   * @param {Saved} saved
   */
  save(saved) {
    if (storedText(saved.id) !== saved.text) {
      saved.id = newId();
      saved.text = null;
    }
    const text = JSON.stringify(saved.conversation);
    try {
      localStorage.setItem(PREFIX + saved.id, text);
      saved.text = text;
      this.#unsaved.delete(saved);
    } catch {
      this.#unsaved.add(saved);
    }
    saved.isUnsaved = this.#unsaved.has(saved);
  }

  /** @param {string} id */
  remove(id) {
    this.#unsaved = new Set([...this.#unsaved].filter((each) => each.id !== id));
    if (storedText(id) !== null) {
      localStorage.removeItem(PREFIX + id);
    }
    [...this.#unsaved].forEach((saved) => this.save(saved)); // There may be room now.
  }

  /**
   * @param {string} id
   * @returns {Listed}
   */
  #read(id) {
    const text = storedText(id) ?? "";
    try {
      return { id, text, conversation: parseConversation(text) };
    } catch (error) {
      return { id, text, fault: /** @type {Error} */ (error).message };
    }
  }
}
