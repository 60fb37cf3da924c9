import { get, me, poll } from "../api.js";
import { fill, h } from "../dom.js";
import { alert, badge, empty, heading, toneOf } from "../parts.js";
import { moment, t } from "../words.js";

export async function listSchedules() {
  return me.admin ? (await get("v1/schedules")).schedules : [];
}

/** Whether its last run failed or waits for a person, or could not be started or reported. */
export function needsAttention({ last_run, problem }) {
  return Boolean(problem) || ["failed", "paused"].includes(last_run?.status);
}

function card({ name, description, next_time, last_run: last, problem }) {
  const run = last && h("a", { href: `#/runs/${last.run_id}` }, moment(last.started));
  return h(
    "div.card.stack.schedule",
    h("div.heading", h("h2", name), last && badge(last.status)),
    h("p.muted", description),
    next_time && h("p", t("Next: {0}", moment(next_time))),
    last ? h("p", t("Last run:"), " ", run) : h("p.muted", t("Not run yet")),
    last?.reason ? alert(last.reason, toneOf(last.status)) : null,
    problem ? alert(problem) : null,
  );
}

export async function schedules({ signal }) {
  const list = h("div.stack");
  let shown;
  const refresh = async () => {
    const all = await listSchedules();
    if (shown === JSON.stringify(all)) return;
    shown = JSON.stringify(all);
    const advice = t(
      "Run a macro or a task at set times with “vagus schedule”. Admins see them here.",
    );
    fill(list, all.length ? all.map(card) : empty(t("No schedules"), advice));
  };
  await refresh();
  poll(refresh, signal, 4000);
  return h("div.page", heading(t("Schedules")), list);
}
