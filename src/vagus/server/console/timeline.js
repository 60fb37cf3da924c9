// A run's events as bars on one axis. The time between its turns is left out.

import { argumentList, brief, result } from "./content.js";
import { h } from "./dom.js";
import { markdown } from "./markdown.js";
import { disclosure, toneOf } from "./parts.js";
import { duration, t, tokens } from "./words.js";

export class Timeline {
  node = h("div.card.flush.timeline");
  seconds = 0;
  calls = 0;
  #clock = 0; // the time of the turn's last event
  #idle = new Map(); // for each agent, when it last did anything but wait for the model
  #calls = new Map();
  #undoing = false;

  take(events) {
    for (const event of events) {
      if (event.type !== "run_started" && this.#clock)
        this.seconds += Math.max(0, event.at - this.#clock);
      this.#clock = event.type === "run_finished" ? 0 : event.at;
      this.#note(event);
      if (event.type !== "text") this.#idle.set(event.step, this.seconds);
    }
    this.node.style.setProperty("--total", this.seconds || 1);
  }

  #note(event) {
    const { text, id } = event;
    const call = this.#calls.get(id);
    switch (event.type) {
      case "user_message":
        return this.#row(event, event.step ? t("Step") : t("Message"), text, () => markdown(text));
      case "reply": {
        const wanted = event.calls.map((each) => each.tool).join(", ");
        const row = this.#row(event, t("Model"), text || `→ ${wanted}`, () =>
          markdown(text || wanted),
        );
        row.from = this.#idle.get(event.step) ?? this.seconds;
        return this.#end(row, "busy", t("{0} tokens", tokens(event.usage)));
      }
      case "tool_call": {
        const content = () => [argumentList(event.arguments), row.outcome];
        const row = this.#row(event, h("code", event.tool), brief(event.arguments), content);
        this.calls++;
        return this.#calls.set(id, Object.assign(row, { outcome: h("div.stack") }));
      }
      case "call_sent":
        return (call.from = this.seconds);
      case "tool_result":
        call?.outcome.append(h("div.stack", result(event)));
        return call && this.#end(call, toneOf(event.status), t(event.status));
      case "approval_required":
        return this.#row(event, t("Approval needed"), event.tool, () => event.reason);
      case "approval_answered": {
        const { approved, by, reason } = event.answer;
        return this.#row(event, approved ? t("Approved") : t("Denied"), by, () => reason || by);
      }
      case "notice":
        return this.#row(event, t("Notice"), event.message, () => event.message);
      case "undo_begun":
      case "rewound":
        return (this.#undoing = true);
      case "run_finished":
        if (!this.#undoing || event.status === "paused") return;
        this.#undoing = false;
        return (this.#row(event, t("Undo"), "", () =>
          markdown(event.answer || event.reason),
        ).node.open = true);
    }
  }

  #row({ step }, label, gist, content) {
    const row = { from: this.seconds, bar: h("span.bar"), facts: h("small.facts") };
    const what = h(
      "span.clipped",
      step && h("small", `${step} · `),
      label,
      " ",
      h("span.muted", gist.slice(0, 200)),
    );
    row.node = this.node.appendChild(
      disclosure("call", [what, h("span.track", row.bar), row.facts], content),
    );
    row.bar.style.setProperty("--from", row.from);
    return row;
  }

  #end({ from, bar, facts }, tone, fact) {
    bar.classList.add(tone);
    bar.style.setProperty("--from", from);
    bar.style.setProperty("--length", this.seconds - from);
    facts.append(`${fact} · ${duration(this.seconds - from)}`);
  }
}
