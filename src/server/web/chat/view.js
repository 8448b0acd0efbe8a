// The chat view: turns what the user does into messages, answers and saves.

import { byId } from "../dom.js";
import { Answer } from "./answer.js";
import { addMessage, newConversation, showBranchOf } from "./conversation.js";
import { SavedList } from "./saved_list.js";
import { ConversationStore, newId } from "./store.js";
import { Thread } from "./thread.js";
import { focusForTyping, submitOnEnter } from "./typing.js";

/** @import { ModelPicker } from "../models.js" */
/** @import { Saved } from "./store.js" */

const UNSAVED_NOTICE =
  "This conversation is not saved: the browser's storage is full or turned off. " +
  "Download it from the list, or delete others.";

/** @returns {Saved} */
function blank() {
  return { id: newId(), conversation: newConversation(), text: null };
}

export class ChatView {
  #prompt = byId("prompt", HTMLTextAreaElement);
  #system = byId("system", HTMLTextAreaElement);
  #store = new ConversationStore();
  #list = new SavedList(this.#store, (id) => this.#delete(id));
  #thread = new Thread({
    edit: (index, text) => this.#ask(this.#parentOf(index), text),
    retry: (index) => this.#answer(this.#parentOf(index)),
    choose: (index) => {
      showBranchOf(this.#open.conversation, index);
      this.#save(this.#open);
    },
  });
  #open = blank();
  /** @type {Map<Saved, Answer>} Answers go on while another conversation is open. */
  #running = new Map();
  #models;

  /** @param {ModelPicker} models */
  constructor(models) {
    this.#models = models;
    byId("composer").onsubmit = (event) => {
      event.preventDefault();
      this.#send();
    };
    byId("stop").onclick = () => this.#stop();
    byId("new-chat").onclick = () => {
      this.#list.fold();
      location.hash = "chat";
      focusForTyping(this.#prompt);
    };
    this.#system.onchange = () => {
      this.#open.conversation.system = this.#system.value;
      this.#save(this.#open);
    };
    this.#listenToKeys();
    addEventListener("storage", () => this.#followOtherTabs());
    // A phone may discard a hidden page without another word.
    const saveRunning = () => this.#running.forEach((_, saved) => this.#save(saved));
    document.addEventListener("visibilitychange", saveRunning);
    addEventListener("pagehide", saveRunning);
    addEventListener("beforeunload", (event) => {
      saveRunning(); // An answer may have outgrown the storage since its last save.
      if (this.#store.hasUnsaved) {
        event.preventDefault();
      }
    });
  }

  /** @param {string} id Of a saved conversation; any other opens a new one. */
  open(id) {
    const isEmpty = this.#open.conversation.messages.length === 0;
    const running = [...this.#running.keys()].find((saved) => saved.id === id);
    if (id !== this.#open.id) {
      this.#open = running ?? this.#store.open(id) ?? (isEmpty ? this.#open : blank());
    }
    this.#system.value = this.#open.conversation.system;
    this.#show();
    this.#thread.scrollToEnd();
    focusForTyping(this.#prompt);
  }

  #listenToKeys() {
    submitOnEnter(this.#prompt);
    this.#prompt.addEventListener("keydown", (event) => {
      if (event.key === "ArrowUp" && !this.#prompt.value) {
        event.preventDefault();
        this.#thread.editLastQuestion();
      }
    });
    addEventListener("keydown", (event) => {
      const isForChat = !byId("chat-view").hidden && !document.querySelector("dialog[open]");
      if (event.key === "Escape" && !event.isComposing && isForChat) {
        this.#stop();
      }
    });
  }

  /** @param {number} index */
  #parentOf(index) {
    return this.#open.conversation.messages[index].parent;
  }

  #send() {
    const text = this.#prompt.value;
    if (text.trim() && !this.#running.has(this.#open)) {
      this.#prompt.value = "";
      this.#ask(this.#open.conversation.current, text);
    }
  }

  #stop() {
    this.#running.get(this.#open)?.stop();
    focusForTyping(this.#prompt);
  }

  /**
   * @param {number | null} parent
   * @param {string} content
   */
  #ask(parent, content) {
    this.#answer(addMessage(this.#open.conversation, { parent, role: "user", content }));
  }

  /** @param {number | null} parent */
  async #answer(parent) {
    const saved = this.#open;
    const model = this.#models.name;
    const index = addMessage(saved.conversation, { parent, role: "assistant", content: "", model });
    const answer = new Answer(saved.conversation, index);
    this.#stop();
    this.#running.set(saved, answer);
    this.#save(saved);
    this.#thread.scrollToEnd();
    byId("announcer").textContent = "";

    let frame = 0;
    await answer.stream(() => {
      frame ||= requestAnimationFrame(() => {
        frame = 0;
        this.#thread.showGrowth(answer);
      });
    });
    cancelAnimationFrame(frame);
    // Otherwise an edit or a retry has taken its place, or the conversation was deleted.
    if (this.#running.get(saved) === answer) {
      this.#running.delete(saved);
      this.#save(saved);
      byId("announcer").textContent = answer.message.error ?? "The answer has ended.";
    }
    this.#models.refresh();
  }

  /** @param {Saved} saved */
  #save(saved) {
    if (saved.conversation.messages.length > 0) {
      this.#store.save(saved);
    }
    this.#show();
  }

  /** @param {string} id */
  #delete(id) {
    for (const [saved, answer] of this.#running) {
      if (saved.id === id) {
        answer.stop();
        this.#running.delete(saved);
      }
    }
    this.#store.remove(id);
    this.open(id === this.#open.id ? "" : this.#open.id);
  }

  #followOtherTabs() {
    const stored = this.#store.open(this.#open.id);
    if (stored && stored.text !== this.#open.text && !this.#running.has(this.#open)) {
      this.#open = stored;
      this.#system.value = stored.conversation.system;
    }
    this.#show();
  }

  #show() {
    const { id, conversation, isUnsaved } = this.#open;
    const answer = this.#running.get(this.#open);
    byId("send").hidden = Boolean(answer);
    byId("stop").hidden = !answer;
    byId("chat-notice").textContent = isUnsaved ? UNSAVED_NOTICE : "";
    byId("system-fold").classList.toggle("is-set", conversation.system.trim() !== "");
    this.#thread.show(conversation, answer);
    this.#list.show(id);

    const address = conversation.messages.length > 0 ? `#chat/${id}` : "#chat";
    byId("chat-link", HTMLAnchorElement).href = address;
    if (!byId("chat-view").hidden) {
      history.replaceState(null, "", address);
    }
  }
}
