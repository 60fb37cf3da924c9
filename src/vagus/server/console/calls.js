// One tool call in a transcript: what ran, how far it is, and what came of it.

import { ToolApp } from "./apps.js";
import { changeList } from "./chat/changes.js";
import { resultTable } from "./chat/tables.js";
import { argumentList, block, brief, result, revealed } from "./content.js";
import { fill, h } from "./dom.js";
import { badge, disclosure } from "./parts.js";
import { duration, explain, t } from "./words.js";

/** @import { Json } from "./api.js" */

const LIVE_LINES = 8;

/** @type {(block: Json) => boolean} */
const isPicture = (each) => each.type === "image";

export class CallCard {
  app = h("div"); // for the tool's own page
  work = h("div.stack.work"); // for the sub-agent that the call starts
  hasEnded = false;
  #brief = h("span.muted.clipped");
  #state = h("span.state");
  #arguments = h("div.stack");
  #outcome = h("div.stack");
  #live = h("div.stack.made");
  /** @type {string[]} */
  #lines = [];
  #sentAt = 0;
  /** @type {Json} */
  #result = null;
  /** @type {ToolApp | undefined} */
  #toolApp;

  /**
   * @param {string} runId
   * @param {Json} event  its `tool_call`
   * @param {boolean} isOpen
   */
  constructor(runId, event, isOpen) {
    this.runId = runId;
    this.proposed = this.arguments = event.arguments;
    const summary = [h("code", revealed(event.tool)), this.#brief, this.#state];
    this.details = disclosure("call", summary, () => [this.#arguments, this.#outcome]);
    this.details.addEventListener("toggle", () => this.#showDetails(), { once: true });
    this.details.open = isOpen;
    this.node = h("div.card.flush", this.details, this.work, this.#live, this.app);
    this.#run(event.arguments);
    this.mark("running");
  }

  /** @param {string} status */
  mark(status) {
    fill(this.#state, badge(status));
  }

  /** @param {Json} event  `approval_answered` */
  answered({ answer }) {
    const isEdit =
      answer.arguments && JSON.stringify(answer.arguments) !== JSON.stringify(this.arguments);
    if (!(answer.approved && isEdit)) return;
    this.isEdited = true;
    this.#run(answer.arguments);
  }

  /** @param {Json} event  `call_sent` */
  sent(event) {
    this.#sentAt = event.at;
    if (event.origin.page && !this.#toolApp) {
      this.#toolApp = new ToolApp(this.runId, event);
      this.app.append(this.#toolApp.node);
    }
    this.#run(event.arguments);
    this.mark("running");
  }

  /** @param {Json} event  `progress`. With no total, its messages are a command's newest lines. */
  progressed({ progress, total, message }) {
    if (total || !message) {
      const bar = h("progress", total ? { max: total, value: progress } : {});
      fill(this.#live, h("div.row.progress", bar, h("small", message)));
    } else if (message !== this.#lines.at(-1)) {
      this.#lines = [...this.#lines, message].slice(-LIVE_LINES);
      fill(this.#live, h("pre.live", revealed(this.#lines.join("\n"))));
    }
  }

  /** @param {Json} event  `tool_result` */
  ended(event) {
    this.hasEnded = true;
    this.#toolApp?.ended(event);
    const refusal = event.coded && { type: "text", text: explain("", event.coded) };
    this.#result = refusal ? { content: [refusal] } : event;
    const took = this.#sentAt > 0 && h("small", duration(event.at - this.#sentAt));
    const status = event.status || (event.is_error ? "error" : "ok");
    fill(this.#state, took, this.isEdited && h("span.badge.busy", t("edited")), badge(status));
    const pictures = event.content.filter(isPicture).map(block);
    const changes = changeList(event.changes ?? [], this.runId, { pictures: !pictures.length });
    fill(this.#live, pictures, changes);
    this.details.open ||= event.is_error;
    this.#showDetails();
  }

  undone() {
    this.#state.append(h("span.badge.plain", t("undone")));
  }

  /** @param {object} values  the arguments that the call runs with */
  #run(values) {
    this.arguments = values;
    fill(this.#brief, brief(values));
    this.#showDetails();
  }

  #showDetails() {
    if (!this.details.open && !this.#arguments.isConnected) return;
    const before = () => argumentList(this.proposed);
    const proposal = this.isEdited && disclosure("more", t("As the model proposed it"), before);
    fill(this.#arguments, argumentList(this.arguments), proposal);
    if (!this.#result) return;
    const content = this.#result.content.filter((/** @type {Json} */ each) => !isPicture(each));
    fill(this.#outcome, resultTable(this.#result.structured), result({ ...this.#result, content }));
  }
}
