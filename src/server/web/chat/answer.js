// One answer on its way from the server into a conversation's message.

import { request, streamEvents } from "../api.js";
import { describeError } from "../format.js";
import { TIMING_NAMES, branchTo } from "./conversation.js";

/** @import { Conversation, Timings } from "./conversation.js" */

/**
 * @param {Conversation} conversation
 * @param {number | null} last
 */
function historyTo(conversation, last) {
  const system = conversation.system.trim();
  const messages = branchTo(conversation, last).map((index) => {
    const { role, content, reasoning } = conversation.messages[index];
    return { role, content, reasoning_content: reasoning };
  });
  return system ? [{ role: "system", content: system }, ...messages] : messages;
}

export class Answer {
  /** @type {{total: number, cache: number, processed: number} | null} Null while it waits. */
  progress = null;
  isHurried = false;
  hurryError = "";
  #completionId = "";
  #aborter = new AbortController();

  /**
   * @param {Conversation} conversation
   * @param {number} index Of the empty message that it fills.
   */
  constructor(conversation, index) {
    this.index = index;
    this.message = conversation.messages[index];
    this.history = historyTo(conversation, this.message.parent);
  }

  /**
   * Ends when the message has its `ending`, and never throws.
   * @param {() => void} onChange
   */
  async stream(onChange) {
    const { signal } = this.#aborter;
    const body = JSON.stringify({
      model: this.message.model,
      messages: this.history,
      stream: true,
      return_progress: true,
      reasoning_control: true,
      reasoning_format: "auto",
      timings_per_token: true, // So that a stopped answer has them too.
    });
    try {
      for await (const chunk of streamEvents("v1/chat/completions", body, signal)) {
        this.#read(chunk);
        onChange();
      }
    } catch (error) {
      this.message.ending = signal.aborted ? "stopped" : "failed";
      this.message.error = signal.aborted ? undefined : describeError(error);
    }
  }

  /** Closing the connection cancels the request, and the server keeps its work in the cache. */
  stop() {
    this.#aborter.abort();
  }

  /** Ends the reasoning, so that the model answers. */
  async hurry() {
    this.isHurried = true;
    const body = JSON.stringify({ id: this.#completionId, action: "reasoning_end" });
    const reply = await request("v1/chat/completions/control", body).catch((error) => ({
      message: describeError(error),
    }));
    this.isHurried = reply.success === true;
    this.hurryError = this.isHurried ? "" : `Could not end the reasoning: ${reply.message}`;
  }

  /** @param {any} chunk */
  #read({ id, choices: [choice], prompt_progress, timings, loop_guard }) {
    const { message } = this;
    this.#completionId = id;
    this.progress = prompt_progress ?? this.progress;
    message.content += choice?.delta.content ?? "";
    if (choice?.delta.reasoning_content) {
      message.reasoning = (message.reasoning ?? "") + choice.delta.reasoning_content;
    }
    if (timings) {
      const kept = TIMING_NAMES.map((name) => [name, timings[name]]);
      message.timings = /** @type {Timings} */ (Object.fromEntries(kept));
    }
    if (choice?.finish_reason) {
      message.ending = loop_guard?.action === "stop" ? "loop" : choice.finish_reason;
    }
  }
}
