// The cache view: asks for /cache and /status again and again while it is in sight.

import { request } from "../api.js";
import { byId, updateChildren } from "../dom.js";
import { describeError } from "../format.js";
import { renderBudget } from "./budget.js";
import { renderMisses } from "./misses.js";
import { renderReuse } from "./reuse.js";
import { renderTotals } from "./totals.js";
import { renderTree } from "./tree.js";

/** @import { ModelPicker } from "../models.js" */

const REFRESH_MILLISECONDS = 2000;

export class CacheView {
  #models;
  #timer = 0;
  #aborter = new AbortController();

  /** @param {ModelPicker} models */
  constructor(models) {
    this.#models = models;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  async refresh() {
    clearTimeout(this.#timer);
    this.#aborter.abort();
    if (byId("cache-view").hidden || document.hidden) {
      return;
    }
    if (!this.#models.isLoaded) {
      this.#showNotice(`${this.#models.name} is not loaded, so it has no cache in memory.`);
      this.#awaitModel();
      return;
    }
    const { signal } = (this.#aborter = new AbortController());
    const query = new URLSearchParams({ model: this.#models.name });
    try {
      const cache = await request(`cache?${query}`, undefined, signal);
      this.#showReport(cache, await request(`status?${query}`, undefined, signal));
      this.#timer = setTimeout(() => this.refresh(), REFRESH_MILLISECONDS);
    } catch (error) {
      if (!signal.aborted) {
        this.#showNotice(describeError(error));
        this.#awaitModel();
      }
    }
  }

  /** Other clients load and unload models too. News of them leads back to refresh(). */
  #awaitModel() {
    this.#timer = setTimeout(() => this.#models.refresh(), REFRESH_MILLISECONDS);
  }

  /** @param {string} text If there is any, it takes the report's place. */
  #showNotice(text) {
    byId("cache-notice").textContent = text;
    byId("cache-report").hidden = text !== "";
  }

  /**
   * @param {any} cache
   * @param {any} status
   */
  #showReport(cache, status) {
    this.#showNotice("");
    updateChildren(byId("cache-totals"), renderTotals(status));
    updateChildren(byId("cache-reuse"), renderReuse(cache.requests));
    updateChildren(
      byId("cache-budget"),
      renderBudget(cache.budget, status.kv.used_bytes, status.experts),
    );
    updateChildren(byId("cache-tree"), renderTree(cache.tree));
    updateChildren(byId("cache-misses"), renderMisses(cache.misses));
  }
}
