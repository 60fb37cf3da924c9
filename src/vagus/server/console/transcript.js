// A run's events as a conversation. Replayed after a reload, they give the same page.

import { changed, follow, me, post } from "./api.js";
import { CallCard } from "./calls.js";
import { linksTo } from "./chat/changes.js";
import { Citations } from "./chat/citations.js";
import { said } from "./chat/messages.js";
import { undoReport } from "./chat/undoing.js";
import { fill, h, icon } from "./dom.js";
import { Prose } from "./markdown.js";
import { alert, badge, button, disclosure, iconButton } from "./parts.js";
import { questions } from "./questions.js";
import { explain, t, tokens } from "./words.js";

/** @import { Json } from "./api.js" */

/** @typedef {{running: boolean, pins: Set<string>, model: string, changes: Json[]}} RunNews */
/** @typedef {(turn: number, message: Json) => unknown} Rewind */

const DELEGATED = "agent."; // begins the name of a sub-agent that a call started
const TODO_LIST = "todo";

/**
 * Follows a run. `told` hears of each change, and `rewind` is offered beside each message.
 * `bare`: the run is one call.
 * @param {string} runId
 * @param {AbortSignal} signal
 * @param {{told?: (news: RunNews) => void, rewind?: Rewind, bare?: boolean}} [options]
 */
export function transcript(runId, signal, { told = () => {}, rewind, bare = false } = {}) {
  const log = new Log(runId, bare, rewind);
  const state = h("div");
  const working = h("div.working", { role: "status", "aria-label": t("running") });
  /** @param {boolean} running */
  const tell = (running) => {
    log.node.classList.toggle("running", running);
    told({ running, pins: log.pins, model: log.model, changes: log.changes });
  };
  /** @param {Json[]} events */
  const take = (events) => {
    for (const event of events) /** @type {Json} */ (log)[event.type]?.(event);
    if (!working.parentNode) fill(state, working);
    tell(true);
    if (events.some((event) => event.type.startsWith("approval_"))) changed();
  };
  /** @param {Json} run */
  const rest = (run) => {
    log.rest();
    const isShown = bare && run.status === "failed" && log.node.querySelector(".badge.bad");
    fill(state, !isShown && ending(run, log.ending));
    tell(false);
  };
  follow(runId, signal, take, rest);
  return h("div.stack.transcript", log.node, questions(runId, signal), log.queued, state);
}

/** @param {string} runId */
export async function resume(runId) {
  await post(`v1/runs/${runId}/resume`, { attended: true }).finally(changed);
}

/**
 * @param {Json} run
 * @param {Json} finished  its last `run_finished`
 */
function ending({ run_id, caller, status: own, undone, reason, coded, usage }, finished) {
  const status = undone ? finished?.status : own; // the chat ends with the undo
  /** @param {string} label */
  const again = (label) => caller === me.name && button(label, () => resume(run_id));
  if (status === "failed") return alert(explain(reason, coded), "bad", again(t("Try again")));
  if (status === "paused" && finished?.cause === "question") return null;
  if (status !== "done") return alert(t("This run was interrupted."), "wary", again(t("Resume")));
  const spent = usage.requests > 0 && `${t("{0} tokens", tokens(usage))} · `;
  return h("p.muted.small", spent, h("a", { href: `#/runs/${run_id}` }, t("Timeline")));
}

/**
 * Its JSON is not shown, as the plan follows. A worker's name is PLAN/STEP, and a planner's PLAN.
 * @param {{step: string}} event
 */
function isPlanner({ step }) {
  return step && !step.startsWith(DELEGATED) && step.split("/").length % 2 === 1;
}

/** Each method that is named as a type of event takes that event. */
class Log {
  node = h("div.stack", { role: "log" });
  queued = h("div.stack.queued"); // messages that the model has yet to read
  /** @type {Set<string>} */
  pins = new Set();
  model = "";
  /** @type {Json} */
  ending = null;
  /** @type {Map<string, Json[]>} By call, for as long as it is not undone. */
  #changes = new Map();
  /** @type {Map<string, CallCard>} */
  #calls = new Map();
  #plans = new Map();
  #notices = new Map(); // in a turn, a server's latest takes the place of its earlier ones
  #steps = new Map(); // where each sub-agent's events go
  /** @type {Map<string, Prose>} Each agent's unfinished reply. */
  #speaking = new Map();
  /** @type {Map<string, Prose>} The same, from before a pause. */
  #stopped = new Map();
  /** @type {HTMLElement[]} The first node of each turn that is still in the conversation. */
  #turns = [];
  #citations = new Citations();
  #isPromptNew = false;
  /** @type {HTMLElement | null} */
  #failedPrompt = null;
  #said = "";
  #isUndoing = false;
  #runId;
  #bare;
  #rewind;

  /**
   * @param {string} runId
   * @param {boolean} bare
   * @param {Rewind} [rewind]
   */
  constructor(runId, bare, rewind) {
    this.#runId = runId;
    this.#bare = bare;
    this.#rewind = rewind;
  }

  get changes() {
    return [...this.#changes.values()].flat();
  }

  /** @type {(event: {step: string}, node: HTMLElement) => HTMLElement} */
  #add = ({ step }, node) => {
    let path = step;
    while (path && !this.#steps.has(path)) path = path.split("/").slice(0, -1).join("/");
    return (this.#steps.get(path) ?? this.node).appendChild(node);
  };

  /** @param {Json} event */
  #prose(event) {
    // The model was asked again, and does not know what it had begun to say.
    this.#stopped.get(event.step)?.node.parentElement?.remove();
    this.#stopped.delete(event.step);
    const prose = this.#speaking.get(event.step) ?? new Prose();
    if (!prose.node.parentNode) this.#add(event, h("div.reply", prose.node));
    this.#speaking.set(event.step, prose);
    return prose;
  }

  rest() {
    for (const call of this.#calls.values()) if (!call.hasEnded) call.mark("paused");
  }

  run_started() {
    for (const [step, prose] of this.#speaking) this.#stopped.set(step, prose);
    this.#speaking.clear();
  }

  /** @param {Json} event */
  message_queued(event) {
    this.queued.append(said(event, t("The model reads this at its next step.")));
  }

  prompt_used() {
    this.#failedPrompt?.remove();
    this.#isPromptNew = true;
  }

  /** @param {Json} event */
  prompt_failed(event) {
    this.#failedPrompt?.remove();
    this.#failedPrompt = this.#add(event, said({ ...event, text: `/${event.name}` }));
  }

  /** @param {Json} event */
  user_message(event) {
    if (event.step || event.by === "vagus" || this.#bare) return;
    this.#stopped.clear();
    this.#isUndoing = false;
    const node = this.#add(event, h("div.message", said(event)));
    if (event.steering) this.queued.firstChild?.remove();
    if (event.steering || !(event.by === "user" || this.#isPromptNew)) return;
    this.#isPromptNew = false;
    this.#notices.clear();
    this.#citations.beginTurn();
    const [turn, rewind] = [this.#turns.push(node), this.#rewind];
    if (rewind) node.prepend(iconButton("rewind", t("Rewind to here"), () => rewind(turn, event)));
  }

  /** @param {Json} event */
  text(event) {
    if (!isPlanner(event)) this.#prose(event).append(event.delta);
  }

  /** @param {Json} event */
  reply(event) {
    if (isPlanner(event)) return;
    const prose = this.#prose(event);
    this.#speaking.delete(event.step);
    if (!event.step) this.#said = event.text;
    if (!event.text) return prose.node.parentElement?.remove();
    const links = linksTo(this.changes, this.#runId);
    prose.finish(event.text, this.#citations.decorator(event.text), links);
    if (!event.step && !event.calls.length) prose.node.after(this.#citations.sources() ?? "");
  }

  /** @param {Json} event */
  tool_call(event) {
    const call = new CallCard(this.#runId, event, this.#bare);
    this.#add(event, call.node);
    this.#calls.set(event.id, call);
    this.#steps.set(`${DELEGATED}${event.id}`, call.work);
  }

  /** @param {Json} event */
  approval_required(event) {
    this.#calls.get(event.id)?.mark("paused");
  }

  /** @param {Json} event */
  approval_answered(event) {
    this.#calls.get(event.id)?.answered(event);
  }

  /** @param {Json} event */
  call_sent(event) {
    this.#calls.get(event.id)?.sent(event);
  }

  /** @param {Json} event */
  progress(event) {
    this.#calls.get(event.id)?.progressed(event);
  }

  /** @param {Json} event */
  tool_result(event) {
    const call = this.#calls.get(event.id); // none, if it was given up before it was announced
    call?.ended(event);
    this.#citations.note(event);
    const [id, undo] = event.id.split(":undo");
    if (undo === undefined) {
      if (event.changes?.length) this.#changes.set(id, event.changes);
    } else if (!event.is_error && !undo.includes("/")) {
      this.#calls.get(id)?.undone();
      this.#changes.delete(id);
    }
    // The list itself says all that its call would.
    if (event.tool === "update_todos" && !event.is_error) call?.node.remove();
  }

  /** @param {Json} event */
  plan(event) {
    if (event.id === TODO_LIST) return this.#todos(event);
    if (!this.#plans.has(event.id))
      this.#plans.set(event.id, this.#add(event, h("div.card.flush.plan")));
    /** @param {Json} step */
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

  /** @param {Json} event  The turn's one list moves to where the work is. */
  #todos(event) {
    const key = `${event.id} ${event.version} ${event.step}`;
    /** @param {Json} step */
    const item = ({ task, status }) =>
      h(
        "li",
        { "data-status": status },
        h("span.tick", { role: "img", "aria-label": t(status) }, status === "done" && icon("done")),
        task,
      );
    this.#plans.get(key)?.remove();
    const card = h("div.card.todos", h("h2", t("To do")), h("ul", event.steps.map(item)));
    this.#plans.set(key, this.#add(event, card));
  }

  /** @param {Json} event */
  pinned({ uri }) {
    this.pins.add(uri);
  }

  /** @param {Json} event */
  unpinned({ uri }) {
    this.pins.delete(uri);
  }

  /** @param {Json} event */
  model_switched(event) {
    this.model = event.model;
    if (this.#turns.length)
      this.#add(event, h("p.divider", t("The model is now {0}.", event.model)));
  }

  /** @param {Json} event */
  compacted(event) {
    if (event.step || !event.summary) return;
    const title = t("The model now reads a summary of the earlier messages.");
    this.#add(
      event,
      disclosure("more", title, () => h("blockquote.passage", event.summary)),
    );
  }

  /** @param {Json} event */
  notice(event) {
    const subject = /^server "[^"]*":/.exec(event.message)?.[0] ?? event.message;
    if (!this.#notices.has(subject)) this.#notices.set(subject, this.#add(event, h("p.notice")));
    fill(this.#notices.get(subject), explain(event.message, event.coded));
  }

  /** @param {Json} event */
  undo_begun(event) {
    this.ending = null;
    this.#isUndoing = true;
    this.#add(event, h("p.divider", t("Undo")));
  }

  /** @param {Json} event  The turns that the model has forgotten are folded away. */
  rewound(event) {
    this.#isUndoing = true;
    const turns = this.#turns.splice(event.turn - 1);
    const nodes = [...this.node.children];
    const gone = h("div.stack", nodes.slice(nodes.indexOf(turns[0])));
    for (const turn of turns) turn.querySelector(":scope > button")?.remove();
    this.#add(
      event,
      disclosure("more.rewound", t("Rewound turns: {0}", turns.length), () => gone),
    );
    this.#plans.clear();
    this.#stopped.clear();
    fill(this.queued);
  }

  /** @param {Json} event */
  run_finished(event) {
    const isRepeat = event.answer.trim() === this.#said.trim();
    this.ending = event;
    if (!event.answer || this.#bare) return;
    if (this.#isUndoing) this.#add(event, undoReport(event));
    else if (!isRepeat) this.reply({ step: "", text: event.answer, calls: [] });
    this.#isUndoing = false;
    this.#said = event.answer;
  }
}
