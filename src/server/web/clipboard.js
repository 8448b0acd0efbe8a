// A button that copies text.

import { button, element } from "./dom.js";

const CONFIRMATION_MILLISECONDS = 1500;

/**
 * @param {string} text
 * @returns {Promise<boolean>} Whether it was copied.
 */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Over plain HTTP from another machine, as from a phone, a page has only the older way.
    const source = element("textarea", { className: "unseen", value: text, readOnly: true });
    document.body.append(source);
    source.select();
    const isCopied = document.execCommand("copy");
    source.remove();
    return isCopied;
  }
}

/** @param {() => string} text */
export function copyButton(text) {
  const made = button("Copy", async () => {
    made.textContent = (await copy(text())) ? "Copied" : "Not copied";
    made.focus();
    setTimeout(() => (made.textContent = "Copy"), CONFIRMATION_MILLISECONDS);
  });
  return made;
}
