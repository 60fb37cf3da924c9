// What an app needs the user's consent for. The cards stand outside its frame, one at a time.

import { argumentList, revealed } from "../content.js";
import { fill, h, icon } from "../dom.js";
import { button } from "../parts.js";
import { explain, t } from "../words.js";

/** @import { Json } from "../api.js" */
/** @import { Child } from "../dom.js" */

const SETTLE_MS = 600; // an app chooses when a card appears, so a click meant for it must not land
const MAX_MESSAGE_CHARACTERS = 20_000;

export class Consents {
  node = h("div.stack.app-consents", { "aria-live": "polite" });
  /** @type {Promise<unknown>} */
  #last = Promise.resolve();
  #remembered = 0;

  /**
   * Send a request, and again with the user's answer if it needs approval. Return its result.
   * @param {(reply?: {answer?: string, state: string}) => Promise<Json>} send
   * @param {AbortSignal} signal
   */
  async approved(send, signal) {
    const remembered = this.#remembered;
    const first = await send();
    if (!first.approval) return first.result;
    return this.#inTurn(async () => {
      const isCurrent = remembered === this.#remembered || signal.aborted;
      const { approval, result } = isCurrent ? first : await send({ state: first.approval.state });
      if (!approval) return result;
      const choices = { once: t("Approve"), ...(!approval.firm && { always: t("Always allow") }) };
      const title = [t("The app needs approval"), h("code", revealed(approval.tool))];
      const why = h("p.muted", explain(approval.reason, approval.coded));
      const answer = await this.#ask(
        title,
        [argumentList(approval.arguments), why],
        choices,
        signal,
      );
      if (answer === "always") this.#remembered += 1;
      return (await send({ answer, state: approval.state })).result;
    });
  }

  /** @param {string} address @param {AbortSignal} signal */
  async link(address, signal) {
    if (!(URL.canParse(address) && /^https?:\/\//i.test(address))) throw new Error("Invalid URL");
    const { href } = new URL(address);
    await this.#require(t("The app wants to open a link"), href, t("Open"), signal);
    open(href, "_blank", "noreferrer");
  }

  /** @param {string} text @param {AbortSignal} signal */
  async message(text, signal) {
    if (!text.trim() || text.length > MAX_MESSAGE_CHARACTERS)
      throw new Error(`A message has 1 to ${MAX_MESSAGE_CHARACTERS} characters.`);
    await this.#require(t("The app wants to send this as your message"), text, t("Send"), signal);
  }

  /** @param {string} title @param {string} text @param {string} yes @param {AbortSignal} signal */
  async #require(title, text, yes, signal) {
    const body = h("p.app-text", revealed(text));
    const answer = await this.#inTurn(() => this.#ask(title, body, { once: yes }, signal));
    if (answer === "deny") throw new Error("The user denied it.");
  }

  /** @template T @param {() => Promise<T>} work */
  #inTurn(work) {
    const done = this.#last.then(work);
    this.#last = done.catch(() => {});
    return done;
  }

  /**
   * Return the key of the choice that the user makes, or "deny".
   * @param {Child} title
   * @param {Child} body
   * @param {Record<string, string>} choices
   * @param {AbortSignal} signal  if the app stops waiting, that is a denial
   * @returns {Promise<string>}
   */
  async #ask(title, body, choices, signal) {
    if (signal.aborted) return "deny";
    const answer = await new Promise((choose) => {
      const granting = Object.entries(choices).map(([key, label], position) =>
        button(label, () => choose(key), position ? "plain" : "primary"),
      );
      for (const each of granting) {
        each.toggleAttribute("disabled", true);
        setTimeout(() => each.toggleAttribute("disabled", false), SETTLE_MS);
      }
      const deny = button(t("Deny"), () => choose("deny"), "danger");
      const heading = h("h2", icon("approvals"), title);
      fill(this.node, h("section.card.question", heading, body, h("div.row", granting, deny)));
      signal.addEventListener("abort", () => choose("deny"));
    });
    fill(this.node);
    return answer;
  }
}
