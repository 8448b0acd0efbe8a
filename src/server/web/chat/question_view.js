// The user's message, which can be edited in place.

import { copyButton } from "../clipboard.js";
import { button, element } from "../dom.js";
import { submitOnEnter } from "./typing.js";

/** @import { Message } from "./conversation.js" */

export class QuestionView {
  #edit = button("Edit", () => this.edit());
  #shown;

  /**
   * @param {Message} message
   * @param {(text: string) => void} onEdited
   */
  constructor(message, onEdited) {
    this.message = message;
    this.onEdited = onEdited;
    this.versions = element("span", { className: "versions" });
    this.#shown = [
      element("p", { className: "text", dir: "auto" }, message.content),
      element(
        "footer",
        {},
        this.versions,
        copyButton(() => message.content),
        this.#edit,
      ),
    ];
    this.element = element("article", { className: "user", ariaLabel: "You" }, ...this.#shown);
  }

  edit() {
    const close = () => this.element.replaceChildren(...this.#shown);
    const cancel = () => {
      close();
      this.#edit.focus();
    };
    const input = element("textarea", { value: this.message.content, ariaLabel: "Edited message" });
    const buttons = element(
      "div",
      { className: "buttons" },
      button("Cancel", cancel, { className: "" }),
      element("button", { className: "primary" }, "Send edit"),
    );
    const form = element("form", {}, input, buttons);
    form.onsubmit = (event) => {
      event.preventDefault();
      if (input.value.trim()) {
        close();
        this.onEdited(input.value);
      }
    };
    form.onkeydown = (event) => {
      if (event.key === "Escape") {
        event.stopPropagation();
        cancel();
      }
    };
    submitOnEnter(input);
    this.element.replaceChildren(form);
    input.focus();
  }
}
