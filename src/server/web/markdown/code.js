// A block of code, with a button to copy it. Comments, strings, numbers and the keywords that
// common languages share get colours; no language is parsed.

import { copyButton } from "../clipboard.js";
import { element } from "../dom.js";

const KEYWORDS = `async await auto bool break case catch class const continue def do done double
  elif else enum except export false False fi finally float fn for from func function if impl import
  in int interface lambda let match mut namespace new nil None null nullptr package private pub public
  raise return static struct switch template then throw true True try type use using var void while
  with yield`.split(/\s+/);

/** @param {RegExp} comment */
function tokensWith(comment) {
  const string = /"""[^]*?(?:"""|$)|"(?:[^"\\\n]|\\.)*"?|(?<![\w&<])'(?:[^'\\\n]|\\.)*'?/;
  return new RegExp(
    `(?<comment>${comment.source})|(?<string>${string.source})|(?<numeral>\\b\\d[\\w.]*)|` +
      `(?<keyword>\\b(?:${KEYWORDS.join("|")})\\b)`,
    "g",
  );
}

const FAMILIES = [
  {
    languages: "python py sh bash shell zsh ruby rb yaml yml toml r perl",
    tokens: tokensWith(/(?<!\S)#.*/),
  },
  {
    languages:
      "c cpp c++ cc cs csharp go java javascript js json jsx kotlin php rust swift ts tsx typescript",
    tokens: tokensWith(/\/\/.*|\/\*[^]*?(?:\*\/|$)/),
  },
];

/**
 * @param {string} code
 * @param {string} language
 */
function colour(code, language) {
  const family = FAMILIES.find((each) => each.languages.split(" ").includes(language));
  const coloured = element("code");
  let end = 0;
  for (const match of family ? code.matchAll(family.tokens) : []) {
    const className = Object.keys(match.groups ?? {}).find((kind) => match.groups?.[kind]);
    coloured.append(code.slice(end, match.index), element("span", { className }, match[0]));
    end = match.index + match[0].length;
  }
  coloured.append(code.slice(end));
  return coloured;
}

/**
 * @param {string} code
 * @param {string} language As the fence names it; it may be empty.
 */
export function renderCode(code, language) {
  return element(
    "figure",
    {},
    element(
      "figcaption",
      {},
      element("span", {}, language),
      copyButton(() => code),
    ),
    element("pre", { tabIndex: 0 }, colour(code, language.toLowerCase())),
  );
}
