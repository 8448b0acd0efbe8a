// Markdown's blocks, as elements. It builds them directly, so no model's text is ever parsed as
// HTML. An unfinished block, as in a stream, shows as far as it goes.

import { element } from "../dom.js";
import { renderCode } from "./code.js";
import { renderInline } from "./inline.js";

// Deeper quotes and lists stay text.
const DEEPEST_NESTING = 12;

const FENCE = /^( {0,3})(`{3,}(?!.*`)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6})(?:\s+(.*))?$/;
const UNDERLINE = /^ {0,3}(=+|-{2,})\s*$/;
const RULE = /^ {0,3}([-*_])(?:\s*\1){2,}\s*$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)])(?: {1,4}|$)/;
const HEADING_TAGS = /** @type {const} */ (["h1", "h2", "h3", "h4", "h5", "h6"]);

/** @param {string} line */
const isBlank = (line) => line.trim() === "";
/** @param {string} line */
const indentOf = (line) => line.search(/[^ ]|$/);

/**
 * @param {string} line
 * @param {number} most
 */
function unindent(line, most) {
  // A tab counts as four spaces only here, so that those inside code are kept.
  const spaced = most > 0 ? line.replace(/^\t/, "    ") : line;
  return spaced.slice(Math.min(indentOf(spaced), most));
}

/** @param {string} line */
function cellsOf(line, columns = Infinity) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  const cells = inner.split(/(?<!\\)\|/);
  // Models leave the bars in code unescaped, and what follows them must not be lost.
  if (cells.length > columns) {
    cells.push(cells.splice(columns - 1).join("|"));
  }
  return cells.map((cell) => cell.replaceAll("\\|", "|").trim());
}

class BlockParser {
  #at = 0;

  /**
   * @param {string[]} lines
   * @param {number} depth
   */
  constructor(lines, depth) {
    this.lines = lines;
    this.depth = depth;
  }

  parse() {
    const blocks = [];
    while (this.#skipBlanks()) {
      blocks.push(this.#readBlock());
    }
    return blocks;
  }

  get #line() {
    return this.lines[this.#at] ?? "";
  }

  /** Returns whether a line follows. */
  #skipBlanks() {
    this.#take(isBlank);
    return this.#at < this.lines.length;
  }

  /** @param {(line: string) => boolean} belongs */
  #take(belongs) {
    const start = this.#at;
    while (this.#at < this.lines.length && belongs(this.#line)) {
      this.#at += 1;
    }
    return this.lines.slice(start, this.#at);
  }

  /** @returns {HTMLElement} */
  #readBlock() {
    const line = this.#line;
    const fence = FENCE.exec(line);
    const heading = HEADING.exec(line);
    const mayNest = this.depth < DEEPEST_NESTING;
    if (fence) {
      return this.#readFence(fence[1].length, fence[2], fence[3]);
    }
    if (heading) {
      this.#at += 1;
      const text = (heading[2] ?? "").trim().replace(/\s#+$/, "");
      return element(HEADING_TAGS[heading[1].length - 1], {}, renderInline(text));
    }
    if (RULE.test(line)) {
      this.#at += 1;
      return element("hr");
    }
    if (mayNest && QUOTE.test(line)) {
      const lines = this.#take((each) => QUOTE.test(each)).map((each) => each.replace(QUOTE, ""));
      return this.#nest(element("blockquote"), lines);
    }
    if (mayNest && ITEM.test(line)) {
      return this.#readList();
    }
    if (/^( {4}|\t)/.test(line)) {
      const lines = this.#take((each) => /^( {4}|\t)/.test(each) || isBlank(each));
      const code = lines.map((each) => unindent(each, 4)).join("\n");
      return renderCode(code.trimEnd(), "");
    }
    return this.#isAtTable() ? this.#readTable() : this.#readParagraph();
  }

  /**
   * @param {HTMLElement} parent
   * @param {string[]} lines
   */
  #nest(parent, lines) {
    new BlockParser(lines, this.depth + 1).parse().forEach((block) => parent.append(block));
    return parent;
  }

  /**
   * @param {number} indent
   * @param {string} marks
   * @param {string} language
   */
  #readFence(indent, marks, language) {
    const closes = (/** @type {string} */ line) =>
      /^ {0,3}(`+|~+)\s*$/.test(line) && line.trim().startsWith(marks);
    this.#at += 1;
    const lines = this.#take((line) => !closes(line));
    this.#at += 1;
    return renderCode(lines.map((line) => unindent(line, indent)).join("\n"), language);
  }

  #readList() {
    const number = ITEM.exec(this.#line)?.[2];
    const list = element(number ? "ol" : "ul");
    if (number && Number(number) !== 1) {
      list.setAttribute("start", number);
    }
    do {
      const item = ITEM.exec(this.#line);
      if (!item || Boolean(item[2]) !== Boolean(number) || RULE.test(this.#line)) {
        break;
      }
      list.append(this.#nest(element("li"), this.#readItem(item[1].length, item[0].length)));
    } while (this.#skipBlanks());
    return list;
  }

  /**
   * @param {number} markerColumn
   * @param {number} textColumn
   */
  #readItem(markerColumn, textColumn) {
    const first = this.#line.slice(textColumn);
    this.#at += 1;
    // Models often indent by two under "1. ", which is less than CommonMark asks.
    const rest = this.#take(
      (line) =>
        isBlank(line) ||
        line.startsWith("\t") ||
        indentOf(line) >= markerColumn + 2 ||
        (!isBlank(this.lines[this.#at - 1]) && !this.#startsBlock()),
    );
    return [first, ...rest.map((line) => unindent(line, textColumn))];
  }

  #startsBlock() {
    const starts = [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(this.#line));
    return starts || this.#isAtTable();
  }

  #isAtTable() {
    const ruler = cellsOf(this.lines[this.#at + 1] ?? "");
    return (
      this.#line.includes("|") &&
      ruler.every((cell) => /^:?-+:?$/.test(cell)) &&
      ruler.length === cellsOf(this.#line).length
    );
  }

  #readTable() {
    const [head, ruler] = this.lines.slice(this.#at, this.#at + 2).map((line) => cellsOf(line));
    this.#at += 2;
    /**
     * @param {"th" | "td"} tag
     * @param {string[]} cells
     */
    const rowOf = (tag, cells) => {
      const row = element("tr");
      ruler.slice(0, cells.length).forEach((rule, column) => {
        const cell = row.appendChild(element(tag, {}, renderInline(cells[column])));
        if (rule.endsWith(":")) {
          cell.className = rule.startsWith(":") ? "centred" : "number";
        }
      });
      return row;
    };
    const body = element("tbody");
    for (const line of this.#take((each) => each.includes("|"))) {
      body.append(rowOf("td", cellsOf(line, ruler.length)));
    }
    return element("table", {}, element("thead", {}, rowOf("th", head)), body);
  }

  #readParagraph() {
    const first = this.#line;
    this.#at += 1;
    const rest = this.#take(
      (line) => !isBlank(line) && !UNDERLINE.test(line) && !this.#startsBlock(),
    );
    const text = renderInline([first, ...rest].join("\n"));
    const underline = UNDERLINE.exec(this.#line)?.[1];
    this.#at += underline ? 1 : 0;
    return element(underline ? (underline[0] === "=" ? "h1" : "h2") : "p", {}, text);
  }
}

/** @param {string} text */
export function renderMarkdown(text) {
  return new BlockParser(text.split(/\r\n?|\n/), 0).parse();
}
