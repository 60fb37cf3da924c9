// The rules that allow, deny or ask about calls.

import { get, me, post } from "../../api.js";
import { brief } from "../../content.js";
import { fill, h } from "../../dom.js";
import {
  alert,
  ask,
  badge,
  button,
  dialog,
  empty,
  field,
  form,
  messageOf,
  select,
} from "../../parts.js";
import { live, table } from "../../tables.js";
import { moment, number, t } from "../../words.js";
import { actions, introduction, newId, remove, save, whoCell, whoField } from "./settings.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Visit } from "../../main.js"
 */

const HOURS = 24 * 7;
const KINDS = [
  ["tool", t("Tools")],
  ["resource", t("Resources")],
  ["prompt", t("Prompts")],
];
const ACTIONS = [
  ["allow", t("Allow")],
  ["ask", t("Ask the caller")],
  ["admin", t("Ask an admin")],
  ["deny", t("Deny")],
];

/** @param {Json} rule */
const kindOf = (rule) => KINDS.find(([kind]) => rule[kind])?.[0] ?? "tool";

/** What a change would have decided about the last week's calls. @param {Json} change */
async function dryRun(change) {
  const outcome = await post("v1/admin/rules/dry-run", { ...change, hours: HOURS });
  const { examined, changed, uncertain, complete, changes } = outcome;
  /** @param {Json} call */
  const row = (call) => [
    [h("code", call.tool), h("small.clamped", brief(call.arguments))],
    [call.caller, h("small.block", moment(call.time))],
    h("span.row", badge(call.before), "→", badge(call.after), call.doubt && badge("in doubt")),
  ];
  const sentences = [
    t(
      "Of the last week’s {0} calls, {1} would be decided differently.",
      number(examined),
      number(changed),
    ),
    !complete && t("Only the newest calls were examined."),
    uncertain > 0 &&
      t("For {0}, the audit log does not hold enough to be sure.", number(uncertain)),
  ];
  return [
    h("p", { role: "status" }, sentences.filter(Boolean).join(" ")),
    changes.length > 0 && table([t("Tool"), t("Caller"), t("Decision")], changes.map(row)),
  ];
}

/** An auditor can only try a rule. @param {string} id @param {Json} rule */
function edit(id = newId(), rule = {}) {
  const { tool, resource, prompt, approver, ...others } = rule;
  const kind = select(KINDS, kindOf(rule));
  const value = tool ?? resource ?? prompt;
  const pattern = h("input.mono", { required: true, value, placeholder: "mail__send*" });
  const action = select(ACTIONS, approver === "admin" ? "admin" : (rule.action ?? "ask"));
  const who = whoField(rule.who);
  const when = h("input.mono", { value: rule.when, placeholder: "args.amount > 100" });
  const read = () => ({
    ...others,
    [kind.value]: pattern.value.trim(),
    ...(action.value === "admin" ? { action: "ask", approver: "admin" } : { action: action.value }),
    who: who.read(),
    when: when.value.trim() || undefined,
  });
  const outcome = h("div.stack");
  const rehearse = async () => {
    if (!entry.reportValidity()) return;
    const change = { put: { [id]: read() } };
    fill(outcome, await dryRun(change).catch((error) => alert(messageOf(error))));
  };
  const put = async () => {
    await save("rules", id, read());
    node.close();
  };
  const entry = form(
    me.admin ? put : rehearse,
    h("div.pair", field(t("About"), kind), field(t("Name"), pattern, t("* stands for any text."))),
    h("div.pair", field(t("Decision"), action), who.shown),
    field(
      t("Only when"),
      when,
      t("Optional: a CEL expression over args, name, server and caller."),
    ),
    h("div.row", me.admin && h("button.primary", t("Save")), button(t("Dry run"), rehearse)),
    outcome,
  );
  entry.addEventListener("input", () => fill(outcome));
  const node = dialog(t("Rule"), entry);
  node.classList.add("wide");
}

/** @param {Json} setting */
function row({ id, source, rule }) {
  const kind = kindOf(rule);
  const askToRemove = async () =>
    ask(rule[kind], t("Delete"), () => remove("rules", id), await dryRun({ delete: [id] }));
  const conditions = [
    rule.when && h("code", rule.when),
    rule.unlessAfter?.length > 0 &&
      h("small.block", t("until after {0}", rule.unlessAfter.join(", "))),
  ];
  return [
    [h("code", rule[kind]), kind !== "tool" && h("small.block", Object.fromEntries(KINDS)[kind])],
    h("span.row", badge(rule.action), rule.approver === "admin" && h("small", t("an admin"))),
    whoCell(rule.who),
    conditions,
    actions(source, () => edit(id, rule), askToRemove),
  ];
}

/** @param {Visit} visit */
export async function rules({ signal }) {
  const columns = [t("Name"), t("Decision"), t("Who"), t("Only when"), ""];
  const list = await live(
    signal,
    () => get("v1/admin/rules"),
    ({ rules: all, default: otherwise }) => [
      all.length
        ? table(columns, all.map(row))
        : empty(
            t("No rules"),
            t("With none, the model asks before any call that may change something."),
          ),
      otherwise && h("p.row.muted", t("Where no rule applies:"), badge(otherwise)),
      !me.admin &&
        h(
          "div.row",
          button(t("Try a rule"), () => edit()),
        ),
    ],
  );
  const about = t(
    "Of the rules that apply to a call, the strictest decides: deny, then ask, then allow.",
  );
  return [introduction(about, t("Add a rule"), () => edit()), list];
}
