// What differs between a keyboard and a touch screen.

const touchScreen = matchMedia("(pointer: coarse)");

/**
 * A touch keyboard has no Shift+Enter, so there Enter adds a line.
 * @param {HTMLTextAreaElement} input
 */
export function submitOnEnter(input) {
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && !touchScreen.matches) {
      event.preventDefault();
      input.form?.requestSubmit();
    }
  });
}

/**
 * On a touch screen the focus would raise a keyboard over the answer.
 * @param {HTMLTextAreaElement} input
 */
export function focusForTyping(input) {
  if (!touchScreen.matches) {
    input.focus();
  }
}
