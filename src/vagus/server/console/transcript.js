// A run's events as a conversation. Replayed after a reload, they give the same page.

import { changed, follow, me, post } from "./api.js";
import { argumentList, block, brief, media, result } from "./content.js";
import { fill, h, icon } from "./dom.js";
import { codeBlock, markdown } from "./markdown.js";
import { alert, badge, button, disclosure } from "./parts.js";
import { questions } from "./questions.js";
import { duration, t, tokens } from "./words.js";

const UPLOAD = /\n\n<file name="([^"\n]*)">\n([^]*?)\n<\/file>/g;

export function withUpload(message, { name, text }) {
  return `${message}\n\n<file name="${name.replaceAll('"', "'")}">\n${text}\n</file>`;
}

/** Follows a run. `told({running, pins})` hears of each change. `bare`: the run is one call. */
export function transcript(runId, signal, { told = () => {}, bare = false } = {}) {
  const log = new Log(bare);
  const state = h("div");
  const working = h("div.working", { role: "status", "aria-label": t("running") });
  const take = (events) => {
    for (const event of events) log[event.type]?.(event);
    log.paint();
    if (!working.parentNode) fill(state, working);
    told({ running: true, pins: log.pins });
    if (events.some((event) => event.type.startsWith("approval_"))) changed();
  };
  const rest = (run) => {
    log.rest();
    const isShown = bare && run.status === "failed" && log.node.querySelector(".badge.bad");
    fill(state, !isShown && ending(run, log.cause));
    told({ running: false, pins: log.pins });
  };
  follow(runId, signal, take, rest);
  return h("div.stack.transcript", log.node, questions(runId, signal), state);
}

export async function resume(runId) {
  await post(`v1/runs/${runId}/resume`, { attended: true }).finally(changed);
}

function ending({ run_id, caller, status, reason, usage }, cause) {
  const again = (label) => caller === me.name && button(label, () => resume(run_id));
  if (status === "failed") return alert(reason, "bad", again(t("Try again")));
  if (status === "paused" && cause === "question") return null;
  if (status !== "done") return alert(t("This run was interrupted."), "wary", again(t("Resume")));
  const spent = usage.requests > 0 && `${t("{0} tokens", tokens(usage))} · `;
  return h("p.muted.small", spent, h("a", { href: `#/runs/${run_id}` }, t("Timeline")));
}

/** Its JSON is not shown, as the plan follows. A worker's name is PLAN/STEP, and a planner's PLAN. */
function isPlanner({ step }) {
  return step && step.split("/").length % 2 === 1;
}

/** Each method that is named as a type of event takes that event. */
class Log {
  node = h("div.stack", { role: "log" });
  pins = new Set();
  cause = "";
  #calls = new Map();
  #plans = new Map();
  #notices = new Map(); // a server's latest takes the place of its earlier ones
  #steps = new Map(); // where each sub-agent's events go
  #speaking = new Map(); // each agent's unfinished reply
  #said = "";
  #bare;

  constructor(bare) {
    this.#bare = bare;
  }

  #add({ step }, node) {
    let path = step;
    while (path && !this.#steps.has(path)) path = path.split("/").slice(0, -1).join("/");
    return (this.#steps.get(path) ?? this.node).appendChild(node);
  }

  paint() {
    for (const reply of this.#speaking.values()) {
      reply.frame ??= requestAnimationFrame(() => {
        reply.frame = null;
        fill(reply.node, markdown(reply.text));
      });
    }
  }

  rest() {
    for (const call of this.#calls.values()) if (!call.ended) fill(call.state, badge("paused"));
  }

  run_started() {
    this.paint();
    this.#speaking.clear();
  }

  user_message(event) {
    if (event.step || event.by === "vagus" || this.#bare) return;
    const uploads = [...event.text.matchAll(UPLOAD)].map(([, name, text]) => ({ name, text }));
    const files = [...uploads, ...(event.documents ?? [])].map(({ name, text }) =>
      disclosure("more", [icon("file"), name], () => codeBlock(text)),
    );
    const attached = event.attachments.map((each) =>
      media(each.media_type, each.data, each.media_type.replace("/", ".")),
    );
    this.#add(event, h("div.said", h("p", event.text.replace(UPLOAD, "")), files, attached));
  }

  text(event) {
    if (isPlanner(event)) return;
    if (!this.#speaking.has(event.step)) {
      this.#speaking.set(event.step, { text: "", node: this.#add(event, h("div.reply")) });
    }
    this.#speaking.get(event.step).text += event.delta;
  }

  reply(event) {
    if (isPlanner(event)) return;
    const streamed = this.#speaking.get(event.step);
    this.#speaking.delete(event.step);
    cancelAnimationFrame(streamed?.frame);
    if (!event.step) this.#said = event.text;
    if (streamed || event.text)
      fill(streamed?.node ?? this.#add(event, h("div.reply")), markdown(event.text));
  }

  tool_call(event) {
    const call = {
      state: h("span.state", badge("running")),
      progress: h("div"),
      outcome: h("div.stack"),
    };
    const summary = [
      h("code", event.tool),
      h("span.muted.clipped", brief(event.arguments)),
      call.state,
    ];
    call.details = disclosure("call", summary, () => [argumentList(event.arguments), call.outcome]);
    call.node = this.#add(event, h("div.card.flush", call.details, call.progress));
    call.details.open = this.#bare;
    this.#calls.set(event.id, call);
  }

  call_sent({ id, at }) {
    fill(Object.assign(this.#calls.get(id), { at }).state, badge("running"));
  }

  approval_required({ id }) {
    if (this.#calls.has(id)) fill(this.#calls.get(id).state, badge("paused"));
  }

  progress({ id, progress, total, message }) {
    const bar = h("progress", total ? { max: total, value: progress } : {});
    fill(this.#calls.get(id).progress, h("div.row.progress", bar, h("small", message)));
  }

  tool_result(event) {
    const call = this.#calls.get(event.id);
    if (!call) return; // it was given up before it was announced
    const isPicture = (each) => each.type === "image";
    const status = event.status || (event.is_error ? "error" : "ok");
    call.ended = true;
    fill(call.state, call.at && h("small", duration(event.at - call.at)), badge(status));
    fill(
      call.outcome,
      result({ ...event, content: event.content.filter((each) => !isPicture(each)) }),
    );
    fill(call.progress, event.content.filter(isPicture).map(block));
    call.details.open ||= event.is_error;
  }

  plan(event) {
    if (!this.#plans.has(event.id))
      this.#plans.set(event.id, this.#add(event, h("div.card.flush.plan")));
    const row = ({ id, task, status }) => {
      const key = `${event.id}/${id}`;
      if (!this.#steps.has(key)) this.#steps.set(key, h("div.stack"));
      const work = this.#steps.get(key);
      this.#steps.set(`${event.id}.${event.version}/${id}`, work);
      const node = work.parentNode ?? h("details.call", h("summary"), work);
      fill(node.firstChild, h("span.task", task), h("span.state", badge(status)));
      return node;
    };
    fill(this.#plans.get(event.id), h("h2", t("Plan")), event.steps.map(row));
  }

  pinned({ uri }) {
    this.pins.add(uri);
  }

  unpinned({ uri }) {
    this.pins.delete(uri);
  }

  notice(event) {
    const subject = /^server "[^"]*":/.exec(event.message)?.[0] ?? event.message;
    if (!this.#notices.has(subject)) this.#notices.set(subject, this.#add(event, h("p.notice")));
    fill(this.#notices.get(subject), event.message);
  }

  undo_begun(event) {
    this.#add(event, h("div.said", t("Undo")));
  }

  rewound(event) {
    this.undo_begun(event);
  }

  run_finished(event) {
    this.cause = event.cause;
    const isNew = event.answer && event.answer.trim() !== this.#said.trim();
    if (isNew && !this.#bare) this.reply({ step: "", text: event.answer });
  }
}
