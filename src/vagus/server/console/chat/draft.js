// A message that is being written. It outlasts a reload, and sending takes away only what was sent.

import { drafts } from "../dom.js";

/** @typedef {{id: string, name: string, is_attached?: boolean, problem?: string,
 *   coded?: import("../words.js").Coded}} DraftUpload */

export class Draft {
  text = "";
  /** @type {DraftUpload[]} */
  uploads = [];
  /** @type {string[]} */
  pin = [];
  /** @type {string[]} */
  unpin = [];
  model = "";
  #key;

  /** @param {string} runId  empty for a new chat */
  constructor(runId) {
    this.#key = `chat ${runId}`;
    Object.assign(this, drafts.get(this.#key));
  }

  /**
   * Returns whether there was room to keep it.
   * @param {Partial<Draft>} changes
   */
  change(changes) {
    return drafts.set(this.#key, Object.assign(this, changes));
  }

  /**
   * @param {{task?: string, uploads: string[], pin?: string[], unpin?: string[], model?: string}} sent
   * @param {string} runId  the chat that the rest of the draft belongs to
   */
  remove({ task = "", uploads, pin = [], unpin = [], model }, runId) {
    drafts.drop(this.#key);
    this.#key = `chat ${runId}`;
    this.change({
      text: task ? this.text.replace(task, "").trimStart() : this.text,
      uploads: this.uploads.filter(({ id }) => !uploads.includes(id)),
      pin: this.pin.filter((uri) => !pin.includes(uri)),
      unpin: this.unpin.filter((uri) => !unpin.includes(uri)),
      model: model ? "" : this.model,
    });
  }
}
