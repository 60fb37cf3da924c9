import { changed, follow, get, me, post } from "../api.js";
import { drafts, fill, h } from "../dom.js";
import { alert, ask, badge, button, empty, field, heading, pagedList, select } from "../parts.js";
import { questions } from "../questions.js";
import { Timeline } from "../timeline.js";
import { resume } from "../transcript.js";
import { duration, moment, number, t, tokens } from "../words.js";

const STATUSES = ["running", "paused", "done", "failed"];

export function runs({ path: [runId], options, signal }) {
  return runId ? detail(encodeURIComponent(runId), signal) : overview(options.status);
}

async function overview(status) {
  const row = (run) =>
    h(
      "a.line",
      { href: `#/runs/${run.run_id}` },
      h("span.clipped", run.title.split("\n")[0] || run.run_id),
      h("span", badge(run.status)),
      h("span.muted.clipped", run.display),
      h("span.muted", tokens(run.usage)),
      h(
        "span.muted",
        duration(
          ((run.status === "running" ? Date.now() : new Date(run.updated)) -
            new Date(run.created)) /
            1000,
        ),
      ),
      h("span.muted", moment(run.created)),
    );
  const more = async (last) => (await get("v1/runs", { status, before: last?.run_id })).runs;
  const nothing = status
    ? empty(t("No such runs"), t("Choose another status."))
    : empty(
        t("No runs yet"),
        t("Each chat, macro and trial of a tool is kept here."),
        h("a.button", { href: "#/chat" }, t("Start a chat")),
      );
  const columns = [t("Task"), t("Status"), t("Caller"), t("Tokens"), t("Duration"), t("Started")];
  const onchange = ({ target }) => (location.hash = `/runs?status=${target.value}`);
  const statuses = [["", t("Any status")], ...STATUSES.map((each) => [each, t(each)])];
  const filter = select(statuses, status, { id: "status", "aria-label": t("Status"), onchange });
  return h(
    "div.page.runs",
    heading(t("Runs"), filter),
    await pagedList(columns, more, row, nothing),
  );
}

async function detail(runId, signal) {
  const path = `v1/runs/${runId}`;
  let run = await get(path);
  const timeline = new Timeline();
  const [actions, figures] = [h("div.row"), h("div.stack")];

  const undo = () => {
    const explanation = t(
      "This takes back the run’s calls, last first, and says which could not be taken back.",
    );
    ask(
      t("Undo"),
      t("Undo"),
      () => post(`${path}/undo`, { attended: true }).finally(changed),
      h("p", explanation),
    );
  };
  const showActions = () => {
    const [own, running] = [run.caller === me.name, run.status === "running"];
    fill(
      actions,
      h("a.button", { href: `#/chat/${runId}` }, t("Open as a chat")),
      (running || run.status === "paused") &&
        button(t("Stop"), () => post(`${path}/cancel`).finally(changed)),
      own &&
        !running && [
          run.status !== "done" && button(t("Resume"), () => resume(runId)),
          button(t("Undo"), undo),
        ],
      me.admin && run.status === "done" && button(t("Save as a macro"), () => saveMacro(runId)),
    );
  };
  const showFigures = () => {
    const { input_tokens, output_tokens, cost } = run.usage;
    const tile = (label, value) => h("div.card.figure", h("small", label), h("strong", value));
    const tiles = [
      tile(t("Status"), badge(run.status)),
      tile(t("Working time"), duration(timeline.seconds)),
      tile(t("Tokens in / out"), `${number(input_tokens)} / ${number(output_tokens)}`),
      tile(t("Calls"), h("a", { href: `#/audit?run=${runId}&hours=8760` }, number(timeline.calls))),
      cost && tile(t("Cost"), `$${cost.toFixed(4)}`),
    ];
    fill(figures, h("div.figures", tiles), run.status === "failed" && alert(run.reason));
  };
  const rest = (now) => {
    run = now;
    showActions();
    showFigures();
  };
  const take = (events) => {
    timeline.take(events);
    if (run.status === "running") showFigures();
    else rest({ ...run, status: "running" });
  };
  rest(run);
  follow(runId, signal, take, rest);
  const about = h("small", [run.display, moment(run.created), run.run_id].join(" · "));
  return h(
    "div.page",
    heading(run.title.split("\n")[0] || runId, actions),
    about,
    figures,
    questions(runId, signal),
    timeline.node,
  );
}

function saveMacro(runId) {
  const name = h("input", { required: true, maxlength: 56 });
  const values = h("textarea.mono", { rows: 3, placeholder: "city=Paris" });
  const pair = (line) => {
    const [key, ...value] = line.split("=");
    return [key.trim(), value.join("=").trim()];
  };
  const save = async () => {
    const parameters = Object.fromEntries(
      values.value
        .split("\n")
        .filter((line) => line.trim())
        .map(pair),
    );
    const { notes } = await post("v1/macros", { run_id: runId, name: name.value, parameters });
    drafts.set(`notes ${name.value}`, notes);
    location.hash = `/macros/${encodeURIComponent(name.value)}`;
  };
  const hint = t(
    "One NAME=VALUE on each line. Wherever the run used the value, the macro asks for it.",
  );
  ask(
    t("Save as a macro"),
    t("Save"),
    save,
    field(t("Name"), name),
    field(t("Parameters"), values, hint),
  );
}
