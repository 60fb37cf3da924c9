// A run's events as bars on one axis. The time between its turns is left out.

import { argumentList, brief, result } from "./content.js";
import { fill, h } from "./dom.js";
import { markdown } from "./markdown.js";
import { disclosure, toneOf } from "./parts.js";
import { duration, explain, t, tokens } from "./words.js";

/**
 * @import { Json } from "./api.js"
 * @import { Child } from "./dom.js"
 * @typedef {{from: number, bar: HTMLElement, facts: HTMLElement, node: HTMLDetailsElement}} Row
 */

export class Timeline {
  node = h("div.card.flush.timeline");
  seconds = 0;
  calls = 0;
  length = 0; // the events taken
  usage = { input_tokens: 0, output_tokens: 0, cost: 0 };
  /** @type {Json} */
  failure = null; // how the last turn but an undo ended, if it failed
  #clock = 0; // the time of the turn's last event
  #idle = new Map(); // for each agent, when it last did anything but wait for the model
  #calls = new Map();
  #undoing = false;

  /** @param {Json[]} events */
  take(events) {
    this.length += events.length;
    for (const event of events) {
      if (event.type !== "run_started" && this.#clock)
        this.seconds += Math.max(0, event.at - this.#clock);
      this.#clock = event.type === "run_finished" ? 0 : event.at;
      this.#note(event);
      if (event.type !== "text") this.#idle.set(event.step, this.seconds);
    }
    this.node.style.setProperty("--total", String(this.seconds || 1));
  }

  /** @param {Json} event */
  #note(event) {
    const { text, id } = event;
    const call = this.#calls.get(id);
    if (event.usage && event.type !== "run_finished") this.#spend(event.usage);
    switch (event.type) {
      case "user_message":
        this.#row(event, event.step ? t("Step") : t("Message"), text, () => markdown(text));
        break;
      case "reply":
        this.#reply(event);
        break;
      case "tool_call":
        this.#call(event);
        break;
      case "call_sent":
        call.from = this.seconds;
        call.show(event.arguments); // as they ran, after any edit
        break;
      case "tool_result":
        call?.outcome.append(h("div.stack", result(event)));
        if (call) this.#end(call, toneOf(event.status), t(event.status));
        break;
      case "approval_required":
        this.#row(event, t("Approval needed"), event.tool, () =>
          explain(event.reason, event.coded),
        );
        break;
      case "approval_answered": {
        const { approved, by, reason } = event.answer;
        this.#row(event, approved ? t("Approved") : t("Denied"), by, () => reason || by);
        break;
      }
      case "notice": {
        const message = explain(event.message, event.coded);
        this.#row(event, t("Notice"), message, () => message);
        break;
      }
      case "undo_begun":
      case "rewound":
        this.#undoing = true;
        break;
      case "run_finished":
        this.#finish(event);
    }
  }

  /** @param {Json} usage */
  #spend({ input_tokens, output_tokens, cost }) {
    this.usage.input_tokens += input_tokens;
    this.usage.output_tokens += output_tokens;
    this.usage.cost += cost ?? 0;
  }

  /** @param {Json} event */
  #reply(event) {
    const wanted = event.calls.map((/** @type {Json} */ each) => each.tool).join(", ");
    const { text } = event;
    const row = this.#row(event, t("Model"), text || `→ ${wanted}`, () => markdown(text || wanted));
    row.from = this.#idle.get(event.step) ?? this.seconds;
    this.#end(row, "busy", t("{0} tokens", tokens(event.usage)));
  }

  /** @param {Json} event */
  #call(event) {
    const [gist, given, outcome] = [h("span"), h("div"), h("div.stack")];
    /** @param {Json} values */
    const show = (values) => {
      fill(gist, brief(values));
      fill(given, argumentList(values));
    };
    show(event.arguments);
    const row = this.#row(event, h("code", event.tool), gist, () => [given, outcome]);
    this.calls++;
    this.#calls.set(event.id, { ...row, outcome, show });
  }

  /** @param {Json} event */
  #finish(event) {
    if (!this.#undoing) this.failure = event.status === "failed" ? event : null;
    if (!this.#undoing || event.status === "paused") return;
    this.#undoing = false;
    const report = () => h("p.description", explain(event.answer || event.reason, event.coded));
    this.#row(event, t("Undo"), "", report).node.open = true;
  }

  /**
   * @param {Json} event
   * @param {Child} label
   * @param {string | Node} gist
   * @param {() => Child} content
   * @returns {Row}
   */
  #row({ step }, label, gist, content) {
    const [bar, facts] = [h("span.bar"), h("small.facts")];
    const what = h(
      "span.clipped",
      step && h("small", `${step} · `),
      label,
      " ",
      h("span.muted", typeof gist === "string" ? gist.slice(0, 200) : gist),
    );
    const node = disclosure("call", [what, h("span.track", bar), facts], content);
    this.node.append(node);
    bar.style.setProperty("--from", String(this.seconds));
    return { from: this.seconds, bar, facts, node };
  }

  /** @param {Row} row @param {string} tone @param {string} fact */
  #end({ from, bar, facts }, tone, fact) {
    bar.classList.add(tone);
    bar.style.setProperty("--from", String(from));
    bar.style.setProperty("--length", String(this.seconds - from));
    facts.append(`${fact} · ${duration(this.seconds - from)}`);
  }
}
