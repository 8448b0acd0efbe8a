// The Markdown inside a block: emphasis, code and links. HTML is text, and images are only links.

import { element } from "../dom.js";

/**
 * A mark that may open emphasis or a link. Until it does, `node` shows it as written.
 * @typedef {{mark: string, node: Text, place: number, length: number, canClose: boolean}} Opener
 */

// These two bound the nesting, and the work on output that is nothing but marks.
const MOST_OPENERS = 32;
const LONGEST_OPENER = 12;

const TOKEN =
  /\\[!-/:-@[-`{-~]|(?<! ) *\\?\n|`+|\*+|_+|~+|!?\[|\]|<https?:\/\/[^\s<>]+>|\bhttps?:\/\/[^\s<>[\]`\u3000-\u303f\uff01-\uff20]+|&#?\w{2,8};/g;
const DESTINATION = /\(\s*<?((?:[^\s()<>]|\([^\s()]*\)){1,2048})>?(?:\s+"[^"\n]*")?\s*\)/y;
const ENTITIES = new Map([
  ["amp", "&"],
  ["lt", "<"],
  ["gt", ">"],
  ["quot", '"'],
  ["apos", "'"],
  ["nbsp", "\u00a0"],
]);

/**
 * An empty link, or null for any address but a web or mail one.
 * @param {string} address
 */
function safeLink(address) {
  if (!/^(https?:\/\/|mailto:)/i.test(address) || !URL.canParse(address)) {
    return null;
  }
  const href = new URL(address).href;
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}

/** @param {string} entity */
function decodeEntity(entity) {
  const name = entity.slice(1, -1);
  const code = name.startsWith("#") ? Number(`0${name.slice(1)}`) : 0;
  const isCharacter = Number.isInteger(code) && code > 0 && code <= 0x10ffff;
  return isCharacter ? String.fromCodePoint(code) : (ENTITIES.get(name) ?? entity);
}

/**
 * Without the punctuation of the sentence around it.
 * @param {string} address
 */
function trimAddress(address) {
  const trailing = address.includes("(") ? ".,:;!?'\"*_~" : ".,:;!?'\"*_~)";
  let end = address.length;
  while (trailing.includes(address[end - 1])) {
    end -= 1;
  }
  return address.slice(0, end);
}

/**
 * CommonMark's rule for whether a run of marks leans on the text to one side of it.
 * @param {string} near The character on that side.
 * @param {string} far The one on the other.
 */
function flanks(near, far) {
  return /\S/.test(near) && (!/[\p{P}\p{S}]/u.test(near) || /[\s\p{P}\p{S}]/u.test(far));
}

class InlineParser {
  /** @type {(Node | string)[]} */
  #nodes = [];
  /** @type {Opener[]} */
  #openers = [];
  #at = 0;

  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  parse() {
    while (true) {
      TOKEN.lastIndex = this.#at;
      const match = TOKEN.exec(this.text);
      this.#nodes.push(this.text.slice(this.#at, match?.index));
      if (!match) {
        return this.#gather(0, new DocumentFragment());
      }
      this.#at = TOKEN.lastIndex;
      this.#read(match[0]);
    }
  }

  /** @param {string} token */
  #read(token) {
    if (token.includes("\n")) {
      this.#nodes.push(element("br")); // Models mean their line breaks, and the indent after one.
    } else if (token[0] === "\\") {
      this.#nodes.push(token[1]);
    } else if (token[0] === "&") {
      this.#nodes.push(decodeEntity(token));
    } else if (token[0] === "`") {
      this.#readCode(token);
    } else if ("*_~".includes(token[0])) {
      this.#readEmphasis(token);
    } else if (token.endsWith("[")) {
      this.#open("[", token, false);
    } else if (token === "]") {
      this.#closeLink();
    } else {
      this.#readAddress(token);
    }
  }

  /** @param {string} ticks */
  #readCode(ticks) {
    const runs = /`+/g;
    runs.lastIndex = this.#at;
    for (let run; (run = runs.exec(this.text)); ) {
      if (run[0] === ticks) {
        const code = this.text.slice(this.#at, run.index).replaceAll("\n", " ");
        const isPadded = code.startsWith(" ") && code.endsWith(" ") && code.trim() !== "";
        this.#nodes.push(element("code", {}, isPadded ? code.slice(1, -1) : code));
        this.#at = runs.lastIndex;
        return;
      }
    }
    this.#nodes.push(ticks);
  }

  /** @param {string} token An address, bare or in angle brackets. */
  #readAddress(token) {
    const isBare = token[0] !== "<";
    const address = isBare ? trimAddress(token) : token.slice(1, -1);
    this.#at -= isBare ? token.length - address.length : 0;
    const link = safeLink(address);
    link?.append(address);
    this.#nodes.push(link ?? (isBare ? address : token));
  }

  /** @param {string} run */
  #readEmphasis(run) {
    const mark = run[0];
    const before = this.text[this.#at - run.length - 1] ?? " ";
    const after = this.text[this.#at] ?? " ";
    const isInWord = /[\p{L}\p{N}]/u.test(before) && /[\p{L}\p{N}]/u.test(after);
    if ((mark === "~" && run.length !== 2) || (mark === "_" && isInWord)) {
      this.#nodes.push(run);
      return;
    }
    const canOpen = flanks(after, before);
    const canClose = flanks(before, after);
    const rest = canClose ? this.#closeEmphasis(run, canOpen) : run;
    if (canOpen && rest && rest.length <= LONGEST_OPENER) {
      this.#open(mark, rest, canClose);
    } else {
      this.#nodes.push(rest);
    }
  }

  /**
   * @param {string} run
   * @param {boolean} canOpen
   * @returns {string} What is left of the run.
   */
  #closeEmphasis(run, canOpen) {
    // CommonMark's rule of three keeps the inner marks of *a**b**c* from closing the outer.
    const fits = (/** @type {Opener} */ { mark, length, canClose }) =>
      mark === run[0] &&
      !((canOpen || canClose) && (length + run.length) % 3 === 0 && length % 3 !== 0);
    let rest = run;
    while (rest) {
      const index = this.#openers.findLastIndex(fits);
      if (index < 0) {
        break;
      }
      const { node, place } = this.#openers[index];
      const used = Math.min(2, node.length, rest.length);
      const tag = run[0] === "~" ? "s" : used === 2 ? "strong" : "em";
      this.#nodes.push(this.#gather(place + 1, element(tag)));
      node.deleteData(0, used);
      rest = rest.slice(used);
      this.#openers.length = node.length > 0 ? index + 1 : index;
    }
    return rest;
  }

  #closeLink() {
    const index = this.#openers.findLastIndex((opener) => opener.mark === "[");
    DESTINATION.lastIndex = this.#at;
    const destination = index < 0 ? null : DESTINATION.exec(this.text);
    const link = destination && safeLink(destination[1]);
    if (!link) {
      this.#openers = this.#openers.filter((_, each) => each !== index);
      this.#nodes.push("]");
      return;
    }
    this.#at = DESTINATION.lastIndex;
    const [{ place }] = this.#openers.splice(index);
    this.#gather(place + 1, link);
    link.querySelectorAll("a").forEach((inner) => inner.replaceWith(inner.textContent));
    link.append(link.textContent ? "" : link.href);
    this.#nodes[place] = link;
  }

  /**
   * @param {string} mark
   * @param {string} text
   * @param {boolean} canClose
   */
  #open(mark, text, canClose) {
    const node = new Text(text);
    this.#openers.push({ mark, node, place: this.#nodes.length, length: text.length, canClose });
    this.#openers = this.#openers.slice(-MOST_OPENERS);
    this.#nodes.push(node);
  }

  /**
   * Moves the nodes from `place` on into `parent`.
   * @param {number} place
   * @param {HTMLElement | DocumentFragment} parent
   */
  #gather(place, parent) {
    this.#nodes.splice(place).forEach((node) => parent.append(node));
    return parent;
  }
}

/** @param {string} text */
export function renderInline(text) {
  const fragment = new InlineParser(text.trim()).parse();
  fragment.normalize();
  return fragment;
}
