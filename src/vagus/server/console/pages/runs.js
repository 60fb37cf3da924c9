// The list of runs, and the page of one run.

import { changed, follow, get, me, post } from "../api.js";
import { fill, h } from "../dom.js";
import { alert, badge, button, confirm, empty, heading, select, tile } from "../parts.js";
import { questions } from "../questions.js";
import { live } from "../tables.js";
import { Timeline } from "../timeline.js";
import { dollars, duration, explain, moment, number, t, tokens } from "../words.js";
import { saveMacro } from "./recording.js";

/**
 * @import { Json } from "../api.js"
 * @import { Visit } from "../main.js"
 */

const STANDINGS = ["running", "paused", "stopped", "done", "failed"];
const PAGE = 50;

/** @param {Visit} visit */
export function runs({ path: [runId], options, signal }) {
  return runId ? detail(encodeURIComponent(runId), signal) : overview(options.status, signal);
}

/** @param {Json} run */
function marks({ standing, undone }) {
  return h("span.row.marks", badge(standing), undone ? badge(undone) : null);
}

/** @param {Json} run */
function row(run) {
  const seconds = (Date.parse(run.updated) - Date.parse(run.created)) / 1000;
  return h(
    "a.line",
    { href: `#/runs/${run.run_id}` },
    h("span.clipped", run.title.split("\n")[0] || run.run_id),
    marks(run),
    h("span.muted.clipped.caller", run.display),
    h("span.muted", tokens(run.usage)),
    h("span.muted", duration(seconds)),
    h("span.muted", moment(run.created)),
  );
}

/** @param {string | undefined} standing @param {AbortSignal} signal */
async function overview(standing, signal) {
  let pages = 1;
  const load = async () => {
    /** @type {Json[]} */
    const all = [];
    for (let page = 0; page < pages && all.length === page * PAGE; page++)
      all.push(...(await get("v1/runs", { standing, before: all.at(-1)?.run_id })).runs);
    return { all, mayHaveMore: all.length === pages * PAGE };
  };
  const older = button(t("Show older"), () => {
    pages++;
    changed();
  });
  const nothing = standing
    ? empty(t("No such runs"), t("Choose another status."))
    : empty(
        t("No runs yet"),
        t("Each chat, macro and trial of a tool is kept here."),
        h("a.button", { href: "#/chat" }, t("Start a chat")),
      );
  const columns = [t("Task"), t("Status"), t("Caller"), t("Tokens"), t("Duration"), t("Started")];
  const names = columns.map((name) => h("span", name));
  const head = h("div.line.head", { "aria-hidden": "true" }, names);
  const list = await live(signal, load, ({ all, mayHaveMore }) => {
    older.hidden = !mayHaveMore;
    return all.length ? h("div.card.lines", head, h("div", all.map(row))) : nothing;
  });
  const options = [["", t("Any status")], ...STANDINGS.map((each) => [each, t(each)])];
  const filter = select(options, standing, { id: "status", "aria-label": t("Status") });
  filter.addEventListener("change", () => location.assign(`#/runs?status=${filter.value}`));
  return h("div.page.runs", heading(t("Runs"), filter), list, h("div.row", older));
}

/** @param {string} runId @param {AbortSignal} signal */
async function detail(runId, signal) {
  const path = `v1/runs/${runId}`;
  let run = await get(path);
  const timeline = new Timeline();
  const [actions, figures] = [h("div.row"), h("div.stack")];
  /** @param {string} verb @param {Json} body */
  const act = (verb, body = { attended: true }) => post(`${path}/${verb}`, body).finally(changed);

  const undo = () => {
    const explanation = t(
      "This takes back the run’s calls, last first, and says which could not be taken back.",
    );
    confirm(t("Undo"), t("Undo"), explanation, () => act("undo"));
  };
  const showActions = () => {
    const { standing, undone } = run;
    const isOwnAndAtRest = run.caller === me.name && standing !== "running";
    const mayResume = ["stopped", "failed"].includes(standing) && !undone;
    fill(
      actions,
      h("a.button", { href: `#/chat/${runId}` }, t("Open as a chat")),
      ["running", "paused"].includes(standing) && button(t("Stop"), () => act("cancel", {})),
      isOwnAndAtRest && mayResume && button(t("Resume"), () => act("resume")),
      isOwnAndAtRest && undone !== "undone" && button(t("Undo"), undo),
      me.admin &&
        standing === "done" &&
        undone !== "undone" &&
        button(t("Save as a macro"), () => saveMacro(runId)),
    );
  };
  const showFigures = () => {
    const { input_tokens, output_tokens, cost } =
      run.status === "running" ? timeline.usage : run.usage;
    const tiles = [
      tile(t("Status"), marks(run)),
      tile(t("Working time"), duration(timeline.seconds)),
      tile(t("Tokens in / out"), `${number(input_tokens)} / ${number(output_tokens)}`),
      tile(t("Calls"), h("a", { href: `#/audit?run=${runId}&hours=8760` }, number(timeline.calls))),
      cost ? tile(t("Cost"), dollars(cost)) : null,
    ];
    const { failure } = timeline;
    const why =
      run.standing === "failed" && failure && alert(explain(failure.reason, failure.coded));
    fill(figures, h("div.figures", tiles), why);
  };
  /** @param {Json} now */
  const rest = (now) => {
    run = now;
    showActions();
    showFigures();
  };
  /** @param {Json[]} events */
  const take = (events) => {
    timeline.take(events);
    if (run.status === "running" || timeline.length <= run.events) showFigures();
    else rest({ ...run, status: "running", standing: "running" });
  };
  rest(run);
  follow(runId, signal, take, rest);
  const about = [run.display, moment(run.created), run.run_id].join(" · ");
  return h(
    "div.page",
    heading(run.title.split("\n")[0] || runId, actions),
    h("small", about),
    figures,
    questions(runId, signal),
    timeline.node,
  );
}
