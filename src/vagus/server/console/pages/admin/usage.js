// Who used how much.

import { get, query } from "../../api.js";
import { fill, h } from "../../dom.js";
import { alert, empty, field, messageOf, select, tile } from "../../parts.js";
import { table } from "../../tables.js";
import { dollars, number, t, tokens } from "../../words.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Visit } from "../../main.js"
 */

const GROUPINGS = [
  ["person", t("Person")],
  ["group", t("Group")],
  ["server", t("Server")],
  ["model", t("Model")],
  ["day", t("Day")],
];

/** A request whose price is not known must not look free. @param {Json} row */
function cost({ dollars: amount, requests, unpriced_requests: unpriced }) {
  if (!unpriced) return dollars(amount);
  return unpriced === requests ? t("not known") : `≥ ${dollars(amount)}`;
}

/** @param {Json} report @param {string} by */
function figures({ rows, total }, by) {
  if (!rows.length) return empty(t("Nothing was used"), t("Choose other days."));
  const amounts = [t("Calls"), t("Refused"), t("Model requests"), t("Tokens"), t("Cost")];
  /** @param {Json} each */
  const cells = (each) => [
    ...[each.calls, each.refused, each.requests].map(number),
    tokens(each),
    cost(each),
  ];
  /** @param {Json} each */
  const row = (each) => [(by === "person" && each.display) || each[by] || "–", ...cells(each)];
  const tiles = cells(total).map((value, at) => tile(amounts[at], value));
  const columns = [Object.fromEntries(GROUPINGS)[by], ...amounts.map((name) => `>${name}`)];
  return [
    h("div.figures", tiles),
    table(columns, rows.map(row)),
    by === "group" && h("small", t("Someone who is in several groups counts in each.")),
  ];
}

/** @param {Visit} visit */
export async function usage({ options, signal }) {
  const by = select(GROUPINGS, options.by);
  const first = await get("v1/admin/usage", { ...options, by: by.value });
  const since = h("input", { type: "date", value: first.since });
  const until = h("input", { type: "date", value: first.until });
  const found = h("div.stack", figures(first, by.value));
  const chosen = () => ({ by: by.value, since: since.value, until: until.value });
  const onchange = async () => {
    const asked = chosen();
    history.replaceState(null, "", `#/admin/usage?${query(asked)}`);
    const content = await get("v1/admin/usage", asked).then(
      (report) => figures(report, asked.by),
      (error) => alert(messageOf(error)),
    );
    if (!signal.aborted && query(asked) === query(chosen())) fill(found, content);
  };
  const filters = [
    field(t("By"), by),
    field(t("First day (UTC)"), since),
    field(t("Last day (UTC)"), until),
  ];
  return [h("div.filters", { onchange }, filters), found];
}
