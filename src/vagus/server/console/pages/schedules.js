// Tasks that run at set times.

import { changed, get, me, post } from "../api.js";
import { fill, h } from "../dom.js";
import { fields } from "../fields.js";
import {
  alert,
  ask,
  badge,
  button,
  confirm,
  empty,
  field,
  heading,
  select,
  toneOf,
  words,
} from "../parts.js";
import { live } from "../tables.js";
import { explain, moment, t } from "../words.js";

/**
 * @import { Json } from "../api.js"
 * @import { Visit } from "../main.js"
 */

const TIMES = [
  ["0 9 * * *", t("Every day at 9:00")],
  ["0 9 * * MON-FRI", t("Monday to Friday at 9:00")],
  ["0 9 * * MON", t("Every Monday at 9:00")],
  ["0 9 1 * *", t("The first of each month at 9:00")],
  ["0 * * * *", t("Every hour")],
];

/** @returns {Promise<{schedules: Json[], may_add: boolean}>} */
export async function listSchedules() {
  return me.auditor ? get("v1/schedules") : { schedules: [], may_add: false };
}

/**
 * Whether its last run failed or waits for a person, or could not be started or reported.
 * @param {Json} schedule
 */
export function needsAttention({ last_run, problem }) {
  return Boolean(problem) || ["failed", "paused"].includes(last_run?.status);
}

/** @param {Json} schedule */
function card({ name, description, next_time, last_run: last, problem, coded }) {
  const started = last && moment(last.started);
  const run = last && me.admin ? h("a", { href: `#/runs/${last.run_id}` }, started) : started;
  const remove = () =>
    confirm(name, t("Delete"), t("It will not run again. A run that it has begun goes on."), () =>
      post(`v1/schedules/${encodeURIComponent(name)}`, {}, "DELETE").finally(changed),
    );
  const actions = [last && badge(last.status), me.admin && button(t("Delete"), remove, "danger")];
  return h(
    "div.card.stack.schedule",
    h("div.heading", h("h2", name), h("div.row", actions)),
    h("p.muted", description),
    h(
      "div.row.times",
      next_time && h("p", t("Next: {0}", moment(next_time))),
      last ? h("p", t("Last run:"), " ", run) : h("p.muted", t("Not run yet")),
    ),
    last?.reason ? alert(explain(last.reason, coded), toneOf(last.status)) : null,
    problem ? alert(problem) : null,
  );
}

async function add() {
  /** @type {{macros: Json[]}} */
  const { macros } = await get("v1/macros");
  const name = h("input", { required: true, maxlength: 200 });
  const names = macros.map((each) => [each.name, t("The macro {0}", each.name)]);
  const what = select([["", t("A task for the model")], ...names]);
  const task = h("textarea", { rows: 3, required: true });
  const job = h("div.stack");
  /** @type {() => Json} */
  let readJob;
  const showJob = () => {
    const macro = macros.find((each) => each.name === what.value);
    const values = macro && fields(macro.parameters, `schedule ${macro.name}`);
    readJob = () =>
      values ? { macro: macro.name, arguments: values.read() } : { task: task.value };
    const dates = t("A text may hold a date, such as {yesterday} or {last month}.");
    fill(job, values ? values.nodes : field(t("Task"), task), h("small", dates));
  };
  what.addEventListener("change", showJob);
  showJob();

  const cron = h("input.mono", { required: true, value: TIMES[0][0] });
  const usual = select([...TIMES, ["", t("Another time")]]);
  usual.addEventListener("change", () => Object.assign(cron, { value: usual.value }));
  cron.addEventListener("input", () => {
    usual.value = TIMES.some(([each]) => each === cron.value) ? cron.value : "";
  });
  const zone = h("input", {
    required: true,
    value: Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  const allow = h("input.mono", { placeholder: "files__write_file" });
  const save = () => {
    const when = { cron: cron.value, zone: zone.value.trim() };
    const body = { name: name.value, ...when, ...readJob(), allow: words(allow.value) };
    return post("v1/schedules", body).finally(changed);
  };
  ask(
    t("Add a schedule"),
    t("Save"),
    save,
    field(t("Name"), name),
    field(t("What"), what),
    job,
    field(t("When"), usual),
    h("div.pair", field(t("As a cron expression"), cron), field(t("Time zone"), zone)),
    field(
      t("Tools that need no approval"),
      allow,
      t("Any other call that asks waits under Approvals."),
    ),
  );
}

/** @param {Visit} visit */
export async function schedules({ signal }) {
  const adding = button(t("Add a schedule"), add, "primary");
  const advice = t(
    "A schedule runs a macro or a task at set times. Admins and auditors see them here.",
  );
  const list = await live(signal, listSchedules, ({ schedules: all, may_add }) => {
    adding.hidden = !may_add;
    return all.length ? all.map(card) : empty(t("No schedules"), advice);
  });
  return h("div.page", heading(t("Schedules"), adding), list);
}
