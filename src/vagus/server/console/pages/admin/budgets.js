// Caps on what people spend on the model.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { ask, badge, empty, field, select } from "../../parts.js";
import { live } from "../../tables.js";
import { dollars, moment, number, t } from "../../words.js";
import { actions, confirmRemoval, introduction, newId, save } from "./settings.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Visit } from "../../main.js"
 */

const PERIODS = [
  ["day", t("Each day")],
  ["week", t("Each week")],
  ["month", t("Each month")],
];

/** @param {string} id @param {Json} budget */
function edit(id = newId(), budget = {}) {
  const who = h("input.mono", { required: true, value: budget.who ?? "user:*" });
  const period = select(PERIODS, budget.period ?? "month");
  const money = h("input", { type: "number", min: 0, step: "any", value: budget.dollars });
  const tokens = h("input", { type: "number", min: 0, value: budget.tokens });
  /** @param {HTMLInputElement} input */
  const amount = (input) => (input.value ? input.valueAsNumber : undefined);
  const put = () => {
    if (!money.value && !tokens.value) throw new Error(t("Give dollars, tokens or both."));
    const amounts = { dollars: amount(money), tokens: amount(tokens) };
    const entered = { who: who.value.trim(), period: period.value, ...amounts };
    return save("budgets", id, { ...budget, ...entered });
  };
  const hint = t("user:* gives each person this much. The people of group:NAME share it.");
  ask(
    t("Budget"),
    t("Save"),
    put,
    field(t("Who"), who, hint),
    field(t("Period"), period),
    h("div.pair", field(t("US dollars"), money), field(t("Tokens"), tokens)),
  );
}

/** @param {Json} setting */
function card({ id, source, budget, resets, spent }) {
  /** @type {[string, (amount: number) => string][]} */
  const units = [
    ["dollars", dollars],
    ["tokens", (amount) => t("{0} tokens", number(amount))],
  ];
  const capped = units.filter(([unit]) => typeof budget[unit] === "number");
  /** @param {Json} each */
  const line = (each) => {
    const share = Math.max(...capped.map(([unit]) => each[unit] / budget[unit] || 0));
    const value = each.exhausted ? 1 : Math.min(1, share);
    const unpriced = "dollars" === capped[0]?.[0] && each.unpriced_requests > 0;
    return h(
      "div.spending",
      h("span.clipped", each.display || each.name),
      h(`progress.${each.exhausted ? "bad" : "good"}`, { value, "aria-label": each.name }),
      h(
        "small.row",
        capped.map(([unit, format]) => format(each[unit])).join(" · "),
        each.exhausted && badge("used up"),
        unpriced && h("span.badge.wary", t("Requests with no price: {0}", each.unpriced_requests)),
      ),
    );
  };
  const amounts = capped.map(([unit, format]) => format(budget[unit]));
  const terms = [Object.fromEntries(PERIODS)[budget.period], ...amounts].join(" · ");
  const buttons = actions(
    source,
    () => edit(id, budget),
    () => confirmRemoval("budgets", id, budget.who),
  );
  return h(
    "div.card.stack.budget",
    h("div.heading", h("h2.mono", budget.who), h("div.row", buttons)),
    h("p.muted", terms, " · ", t("begins anew {0}", moment(resets))),
    spent.length ? spent.map(line) : h("small", t("Nothing is spent yet.")),
  );
}

/** @param {Visit} visit */
export async function budgets({ signal }) {
  const list = await live(
    signal,
    () => get("v1/admin/budgets"),
    ({ budgets: all }) =>
      all.length
        ? all.map(card)
        : empty(t("No budgets"), t("Anyone may use the model without a cap.")),
  );
  const about = t("What people may spend on the model. When a budget is used up, their runs stop.");
  return [introduction(about, t("Add a budget"), () => edit()), list];
}
