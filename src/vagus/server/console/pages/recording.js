// Saving a run as a macro, and the account of where a macro's values come from.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { badge, dialog, field, form, select } from "../parts.js";
import { table } from "../tables.js";
import { explain, t } from "../words.js";

/**
 * @import { Json } from "../api.js"
 * @typedef {{value: (value: Json) => unknown, place: (place: Json) => unknown}} Choosers
 */

/**
 * Each value with its origin, and each place of each parameter.
 * @param {Json} account
 * @param {Choosers} [choose] give the controls by which the user settles a value or a place
 */
export function origins({ values, more_values, places, notes, coded }, choose) {
  /** @param {string} text */
  const worded = (text) => explain(text, coded[text]);
  /** @param {Json} each */
  const value = (each) => [
    [h("code", each.argument), h("small.block", each.tool)],
    h(
      "span.clamped",
      each.value === "all of it" ? t("all of it") : each.renewed ? each.value : worded(each.value),
    ),
    each.renewed ? worded(each.origin) : (choose?.value(each) ?? badge("unexplained")),
  ];
  /** @param {Json} each */
  const place = (each) => [
    h("code", each.parameter),
    [each.excerpt, h("small.block", each.argument)],
    choose?.place(each) ?? badge(each.verdict),
  ];
  return [
    values.length > 0 && table([t("Argument"), t("Value"), t("Comes from")], values.map(value)),
    more_values > 0 && h("small", t("And {0} more.", more_values)),
    places.length > 0 && table([t("Parameter"), t("Place"), t("Replaced")], places.map(place)),
    !values.length && !places.length && h("p.muted", t("Every replay uses the same values.")),
    notes.map((/** @type {string} */ note) => h("p.notice", worded(note))),
  ];
}

/** @param {string} text lines of NAME=VALUE */
function parametersIn(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const pairs = lines.map((line) => line.split(/[=＝](.*)/).map((part) => part.trim()));
  return Object.fromEntries(pairs.map(([name, value = ""]) => [name, value]));
}

/** Ask for the name and the parameters, show what the macro would be, and save it. */
export function saveMacro(/** @type {string} */ runId) {
  const name = h("input", { required: true, maxlength: 56 });
  const typed = h("textarea.mono", { rows: 3, placeholder: "city=Paris" });
  const review = h("div.stack");
  const submit = h("button.primary", t("Continue"));
  /** What the user has settled. Null until the values have been shown. @type {Json} */
  let choices = null;

  /** @type {Choosers} */
  const choose = {
    value(each) {
      const options = [
        ["stop", t("Unexplained: stop on other data")],
        ["keep", t("Keep it: it is always right")],
        ["model", t("Have the model write it")],
      ];
      const node = select(options, "stop", { "aria-label": each.value });
      choices.values.push([each, node]);
      return node;
    },
    place(each) {
      const label = `${each.parameter}: ${each.excerpt}`;
      const checked = each.verdict === "replaced";
      const node = h("input", { type: "checkbox", checked, "aria-label": label });
      node.addEventListener("change", () => choices.narrowed.add(each.parameter));
      choices.places.push([each, node]);
      return h("span.row", node, each.verdict === "in doubt" && badge(each.verdict));
    },
  };
  const settled = () => {
    /** @type {Json} */
    const body = { keep: [], model_steps: [], places: {} };
    for (const [{ value, argument }, node] of choices.values) {
      if (node.value === "keep") body.keep.push(value);
      if (node.value === "model") body.model_steps.push(argument);
    }
    for (const parameter of choices.narrowed) body.places[parameter] = [];
    for (const [{ parameter, number }, node] of choices.places)
      if (node.checked && choices.narrowed.has(parameter)) body.places[parameter].push(number);
    return body;
  };
  const next = async () => {
    const asked = typed.value;
    const body = { run_id: runId, name: name.value, parameters: parametersIn(asked) };
    if (choices) {
      await post("v1/macros", { ...body, ...settled() });
      return location.assign(`#/macros/${encodeURIComponent(name.value)}`);
    }
    const { account } = await post("v1/macros", { ...body, preview: true });
    if (asked !== typed.value) return;
    choices = { values: [], places: [], narrowed: new Set() };
    fill(review, origins(account, choose));
    fill(submit, t("Save"));
  };
  typed.addEventListener("input", () => {
    choices = null;
    fill(review);
    fill(submit, t("Continue"));
  });
  const hint = t(
    "One NAME=VALUE on each line. Wherever the run used the value, the macro asks for it.",
  );
  const inputs = [field(t("Name"), name), field(t("Parameters"), typed, hint)];
  const node = dialog(t("Save as a macro"), form(next, inputs, review, h("div.row", submit)));
  node.classList.add("wide");
}
