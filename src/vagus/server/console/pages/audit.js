import { get, me, query } from "../api.js";
import { argumentList, brief } from "../content.js";
import { h } from "../dom.js";
import { badge, disclosure, empty, heading, pagedList, select } from "../parts.js";
import { duration, moment, number, t } from "../words.js";

const DECISIONS = ["allow", "ask", "deny"];
const OUTCOMES = [
  "ok",
  "error",
  "denied",
  "invalid",
  "not_found",
  "limited",
  "unavailable",
  "unknown",
  "timeout",
  "cancelled",
  "unfinished",
];
const RANGES = [
  ["1", t("Last hour")],
  ["24", t("Last day")],
  ["168", t("Last week")],
  ["720", t("Last month")],
  ["8760", t("Last year")],
];

export async function audit({ options }) {
  const chosen = { hours: "24", ...options };
  const { tool } = chosen;
  const wanted = { ...chosen, tool: tool && !tool.includes("*") ? `*${tool}*` : tool };
  const more = async (last) => (await get("v1/audit", { ...wanted, before: last?.seq })).calls;
  const columns = [t("Tool"), t("Outcome"), t("Caller"), t("Decision"), t("Duration"), t("Time")];
  const nothing = empty(
    t("No such calls"),
    t("Every call is recorded here, refused ones too. Choose a longer time, or clear a filter."),
  );
  const [totals, list] = await Promise.all([
    get("v1/audit/totals", wanted),
    pagedList(columns, more, row, nothing),
  ]);
  return h(
    "div.page.audit",
    heading(t("Audit")),
    filters(chosen),
    totals.periods.length > 0 && charts(totals),
    list,
  );
}

function filters(chosen) {
  const named = (name, label) => ({ name, id: name, "aria-label": label });
  const text = (name, label) =>
    h("input", { ...named(name, label), type: "search", placeholder: label, value: chosen[name] });
  const choice = (name, label, values) =>
    select(
      [["", label], ...values.map((each) => [each, t(each)])],
      chosen[name],
      named(name, label),
    );
  const apply = (event) => {
    event.preventDefault();
    location.hash = `/audit?${query(Object.fromEntries(new FormData(event.currentTarget)))}`;
  };
  return h(
    "form.filters",
    { onchange: apply, onsubmit: apply },
    text("tool", t("Tool")),
    me.admin && text("caller", t("Caller")),
    chosen.run && text("run", t("Run id")),
    choice("decision", t("Any decision"), DECISIONS),
    choice("outcome", t("Any outcome"), OUTCOMES),
    select(RANGES, chosen.hours, named("hours", t("Time"))),
  );
}

function row(call) {
  const summary = h(
    "span.line",
    h("span.clipped", h("code", call.tool), " ", h("span.muted", brief(call.arguments))),
    h("span", badge(call.outcome)),
    h("span.muted.clipped", call.caller),
    h("span.muted", t(call.decision)),
    h("span.muted", call.milliseconds === null ? "" : duration(call.milliseconds / 1000)),
    h("span.muted", moment(call.time, { seconds: true })),
  );
  const facts = [
    call.rule && t("Decided by: {0}", call.rule),
    call.approved_by && t("Approved by: {0}", call.approved_by),
  ];
  const run = call.run && h("a", { href: `#/runs/${call.run}` }, t("Timeline"));
  return disclosure("record", summary, () => [
    argumentList(call.arguments),
    h("p.row.muted.small", facts.filter(Boolean).join(" · "), run),
  ]);
}

function charts({ since, seconds, periods }) {
  const width = seconds * 1000;
  const first = Math.floor(new Date(since) / width);
  const slots = Math.floor(Date.now() / width) - first + 1;
  const sum = (items, value) => items.reduce((total, each) => total + value(each), 0);

  const chart = (title, tone, value, format, total) => {
    const top = Math.max(...periods.map(value));
    const bar = (period) => {
      const height = value(period) && Math.max(2, (100 * value(period)) / top);
      const x = Math.round(new Date(period.start) / width) - first;
      const tip = h("title", `${moment(period.start)} · ${format(value(period))}`);
      return h("rect", { x: x + 0.12, y: 100 - height, width: 0.76, height }, tip);
    };
    const frame = {
      viewBox: `0 0 ${slots} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": title,
    };
    return h(
      "div.card.figure",
      h("small", title),
      h("div.heading", h("strong", format(total)), h("small", t("peak {0}", format(top)))),
      h(`svg.chart.${tone}`, frame, periods.map(bar)),
      h("div.heading", h("small", moment(since)), h("small", t("now"))),
    );
  };
  const timed = periods.filter((each) => each.mean_milliseconds !== null);
  const mean =
    sum(timed, (each) => each.mean_milliseconds * each.calls) / sum(timed, (each) => each.calls) ||
    0;
  const [calls, errors] = [(each) => each.calls, (each) => each.errors];
  return h(
    "div.figures.charts",
    chart(t("Calls"), "good", calls, number, sum(periods, calls)),
    chart(t("Errors and refusals"), "bad", errors, number, sum(periods, errors)),
    chart(
      t("Mean latency"),
      "busy",
      (each) => each.mean_milliseconds / 1000,
      duration,
      mean / 1000,
    ),
  );
}
