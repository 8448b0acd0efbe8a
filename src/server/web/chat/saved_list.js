// The list of saved conversations. One that cannot be read is listed too, and can be downloaded.

import { button, byId, element, updateChildren } from "../dom.js";
import { titleOf } from "./conversation.js";

/** @import { ConversationStore, Listed } from "./store.js" */

const DOWNLOAD_MILLISECONDS = 60_000;

/** @param {Listed | undefined} listed */
function download(listed) {
  if (listed) {
    const href = URL.createObjectURL(new Blob([listed.text], { type: "application/json" }));
    element("a", { href, download: `cairn-conversation-${listed.id}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MILLISECONDS);
  }
}

export class SavedList {
  #list = byId("saved-list");
  #toggle = byId("toggle-saved");
  #store;
  #onDelete;

  /**
   * @param {ConversationStore} store
   * @param {(id: string) => void} onDelete
   */
  constructor(store, onDelete) {
    this.#store = store;
    this.#onDelete = onDelete;
    this.#toggle.onclick = () => {
      this.#toggle.ariaExpanded = String(this.#toggle.ariaExpanded !== "true");
    };
  }

  /** On a narrow screen the list covers the conversation. */
  fold() {
    this.#toggle.ariaExpanded = "false";
  }

  /** @param {string} openId */
  show(openId) {
    updateChildren(
      this.#list,
      this.#store.list().map((listed) => this.#rowOf(listed, openId)),
    );
  }

  /**
   * @param {Listed} listed
   * @param {string} openId
   */
  #rowOf({ id, conversation, fault = "" }, openId) {
    const title = conversation ? titleOf(conversation) : fault;
    const name = conversation
      ? element("a", { href: `#chat/${id}`, title, onclick: () => this.fold() }, title)
      : element("span", { title: "It cannot be opened here, and is kept as it is." }, title);
    name.ariaCurrent = id === openId ? "true" : null;
    const onDownload = () => download(this.#store.list().find((listed) => listed.id === id));
    const onDelete = () => {
      if (confirm(`Delete “${title}” for good?`)) {
        this.#onDelete(id);
      }
    };
    const row = element(
      "li",
      {},
      name,
      button("↓", onDownload, { title: "Download", ariaLabel: `Download ${title}` }),
      button("×", onDelete, { title: "Delete", ariaLabel: `Delete ${title}` }),
    );
    row.dataset.id = id; // Rows that look alike must not be taken for each other.
    return row;
  }
}
