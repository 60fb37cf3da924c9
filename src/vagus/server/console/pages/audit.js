// The audit log, with its filters.

import { get, me, query } from "../api.js";
import { argumentList, brief } from "../content.js";
import { fill, h } from "../dom.js";
import {
  alert,
  badge,
  disclosure,
  empty,
  heading,
  messageOf,
  pagedList,
  select,
} from "../parts.js";
import { duration, moment, number, t } from "../words.js";

/**
 * @import { Json } from "../api.js"
 * @import { Visit } from "../main.js"
 * @typedef {Record<string, string>} Chosen
 */

const TYPING_MS = 250;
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
  "paused",
  "unfinished",
];
const KINDS = [
  ["", t("Any record")],
  ["tool", t("Tool calls")],
  ["resource", t("Resource reads")],
  ["prompt", t("Prompts used")],
  ["admin", t("Admins’ changes")],
  ["auth", t("Sign-ins")],
];
const RANGES = [
  ["1", t("Last hour")],
  ["24", t("Last day")],
  ["168", t("Last week")],
  ["720", t("Last month")],
  ["8760", t("Last year")],
];

/** The filters stay as they are while what they find is replaced. @param {Visit} visit */
export async function audit({ options, signal }) {
  const first = { hours: "24", ...options };
  const found = h("div.stack", await results(first));
  let asked = query(first);
  /** @param {Chosen} chosen */
  const apply = async (chosen) => {
    if (signal.aborted || asked === query(chosen)) return;
    asked = query(chosen);
    history.replaceState(null, "", `#/audit?${asked}`);
    const content = await results(chosen).catch((error) => alert(messageOf(error)));
    if (asked === query(chosen)) fill(found, content);
  };
  return h("div.page.audit", heading(t("Audit")), filters(first, apply), found);
}

/** @param {Chosen} chosen */
async function results(chosen) {
  const anywhere = (text = "") => text.trim() && (text.includes("*") ? text : `*${text.trim()}*`);
  const wanted = { ...chosen, tool: anywhere(chosen.tool), caller: anywhere(chosen.caller) };
  /** @param {Json} last */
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
  return [totals.periods.length > 0 && charts(totals), list];
}

/** @param {Chosen} chosen @param {(chosen: Chosen) => unknown} apply */
function filters(chosen, apply) {
  /** @param {string} name @param {string} label */
  const text = (name, label) =>
    h("input", {
      name,
      "aria-label": label,
      type: "search",
      placeholder: label,
      value: chosen[name],
    });
  /** @param {string} name @param {string} label @param {string[][]} options */
  const choice = (name, label, options) =>
    select(options, chosen[name], { name, "aria-label": label });
  /** @param {string} any @param {string[]} values */
  const worded = (any, values) => [["", any], ...values.map((each) => [each, t(each)])];
  const node = h(
    "form.filters",
    text("tool", t("Tool")),
    me.auditor && text("caller", t("Caller")),
    chosen.run && text("run", t("Run id")),
    choice("kind", t("Kind"), KINDS),
    choice("decision", t("Decision"), worded(t("Any decision"), DECISIONS)),
    choice("outcome", t("Outcome"), worded(t("Any outcome"), OUTCOMES)),
    choice("hours", t("Time"), RANGES),
  );
  let pause = 0;
  const send = () => apply(/** @type {Chosen} */ (Object.fromEntries(new FormData(node))));
  node.addEventListener("submit", (event) => event.preventDefault());
  node.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(send, TYPING_MS);
  });
  return node;
}

/** @param {Json} call */
function row(call) {
  const summary = h(
    "span.line",
    h("span.clipped", h("code", call.tool), " ", h("span.muted", brief(call.arguments))),
    h("span", badge(call.outcome)),
    h("span.muted.clipped.caller", call.display || call.caller),
    h("span.muted", t(call.decision)),
    h("span.muted", call.milliseconds === null ? "" : duration(call.milliseconds / 1000)),
    h("span.muted", moment(call.time, { seconds: true })),
  );
  const facts = [
    call.display && call.display !== call.caller && t("Id: {0}", call.caller),
    call.address && t("From: {0}", call.address),
    call.rule && t("Decided by: {0}", t(call.rule)),
    call.approved_by && t("Approved by: {0}", call.answerer || call.approved_by),
    call.denied_by && t("Denied by: {0}", call.answerer || call.denied_by),
    call.reason,
  ];
  const mayOpen = call.run && (me.admin || call.caller === me.name);
  const run = mayOpen ? h("a", { href: `#/runs/${call.run}` }, t("Timeline")) : null;
  return disclosure("record", summary, () => [
    argumentList(call.arguments),
    h("p.row.muted.small", facts.filter(Boolean).join(" · "), run),
  ]);
}

/** @param {{since: string, seconds: number, periods: Json[]}} totals */
function charts({ since, seconds, periods }) {
  const width = seconds * 1000;
  const first = Math.floor(Date.parse(since) / width);
  const slots = Math.floor(Date.now() / width) - first + 1;
  /** @param {(period: Json) => number} value */
  const sum = (value) => periods.reduce((total, each) => total + value(each), 0);

  /**
   * @param {string} title
   * @param {string} tone
   * @param {(period: Json) => number | null} value null where there is none
   * @param {(value: number) => string} format
   * @param {number} total
   */
  const chart = (title, tone, value, format, total) => {
    const known = periods.filter((each) => value(each) !== null);
    const top = Math.max(...known.map((each) => Number(value(each))));
    /** @param {Json} period */
    const bar = (period) => {
      const amount = Number(value(period));
      const height = amount && Math.max(2, (100 * amount) / top);
      const x = Math.round(Date.parse(period.start) / width) - first;
      const tip = h("title", `${moment(period.start)} · ${format(amount)}`);
      return h("rect", { x: x + 0.12, y: 100 - height, width: 0.76, height }, tip);
    };
    const frame = {
      viewBox: `0 0 ${slots} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": title,
    };
    const figures = known.length
      ? [h("strong", format(total)), h("small", t("peak {0}", format(top)))]
      : h("strong", "–");
    return h(
      "div.card.figure",
      h("small", title),
      h("div.heading", figures),
      h(`svg.chart.${tone}`, frame, known.map(bar)),
      h("div.heading", h("small", moment(since)), h("small", t("now"))),
    );
  };
  /** @type {Record<string, (period: Json) => number>} */
  const of = { calls: (each) => each.calls, errors: (each) => each.errors };
  /** @param {Json} period */
  const latency = (period) => (period.timed ? period.mean_milliseconds / 1000 : null);
  const mean = sum((each) => Number(latency(each)) * each.timed) / sum((each) => each.timed);
  return h(
    "div.figures.charts",
    chart(t("Calls"), "good", of.calls, number, sum(of.calls)),
    chart(t("Errors and refusals"), "bad", of.errors, number, sum(of.errors)),
    chart(t("Mean latency"), "busy", latency, duration, mean),
  );
}
