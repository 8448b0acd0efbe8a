// The choice of model, and the notice that shows while the server does not list any.

import { ApiError, request } from "./api.js";
import { byId, element, updateChildren } from "./dom.js";
import { describeError } from "./format.js";
import { preference, setPreference } from "./preferences.js";

/**
 * Only a server of several models gives a status.
 * @typedef {{id: string, status?: {value: "unloaded" | "loading" | "loaded", error?: string}}} Model
 */

const RETRY_MILLISECONDS = 1000;

export class ModelPicker {
  #select = byId("model", HTMLSelectElement);
  #load = byId("load-model");
  #notice = byId("connection");
  /** @type {Model[]} */
  #models = [];
  #retry = 0;

  /** @param {() => void} onChange Called when the chosen model, or what is known of it, changes. */
  constructor(onChange) {
    this.onChange = onChange;
    this.#select.onchange = () => {
      setPreference("model", this.name);
      this.#show();
    };
    this.#load.onclick = () => this.#loadChosen();
  }

  get name() {
    return this.#select.value;
  }

  get isLoaded() {
    return (this.#chosen?.status?.value ?? "loaded") === "loaded";
  }

  get #chosen() {
    return this.#models.find((model) => model.id === this.name);
  }

  async refresh() {
    let isSettled;
    try {
      this.#models = (await request("v1/models")).data;
      this.#list();
      isSettled = this.#models.every((model) => model.status?.value !== "loading");
    } catch (error) {
      const status = error instanceof ApiError ? error.status : 0;
      this.#notice.textContent = status === 503 ? "The model is loading…" : describeError(error);
      isSettled = status >= 400 && status < 500;
    }
    clearTimeout(this.#retry);
    if (!isSettled) {
      this.#retry = setTimeout(() => this.refresh(), RETRY_MILLISECONDS);
    }
  }

  #list() {
    const names = this.#models.map((model) => model.id);
    const loaded = this.#models.find((model) => model.status?.value === "loaded")?.id ?? "";
    const wanted = [this.name, preference("model"), loaded].find((name) => names.includes(name));
    const options = this.#models.map(({ id, status }) =>
      element("option", { value: id }, status ? `${id} (${status.value})` : id),
    );
    updateChildren(this.#select, options);
    this.#select.value = wanted ?? names[0];
    this.#select.hidden = names.length === 0;
    this.#show();
  }

  #show() {
    const status = this.#chosen?.status;
    this.#load.hidden = status?.value !== "unloaded";
    this.#notice.textContent = status?.error
      ? `${this.name} did not load: ${status.error}`
      : this.#models.length === 0
        ? "The server has no models."
        : "";
    this.onChange();
  }

  async #loadChosen() {
    this.#select.focus();
    try {
      await request("models/load", JSON.stringify({ model: this.name }));
      await this.refresh();
    } catch (error) {
      await this.refresh();
      this.#notice.textContent = describeError(error);
    }
  }
}
