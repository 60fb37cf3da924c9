// A form made from a JSON Schema: of a tool, a macro, a prompt or a server's question.

import { parse } from "./api.js";
import { drafts, fill, h } from "./dom.js";
import { field, messageOf, select } from "./parts.js";
import { t } from "./words.js";

/**
 * @import { Json } from "./api.js"
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} node
 * @property {() => Json} read
 * @property {string} [kind] its type, for the user
 * @property {boolean} [mayBeEmpty] with nothing in it, it has a value: "" or []
 */

const INPUTS = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
]);

/**
 * Returns its nodes, and `read()` for the values. What is typed is kept under `key`.
 * `read` points out each field that is wrong, and then throws.
 * @param {Json} schema
 * @param {string} key
 */
export function fields(schema, key) {
  const typed = drafts.get(key) ?? {};
  const required = Array.isArray(schema?.required) ? schema.required : [];
  const entries = Object.entries(schema?.properties ?? {}).map(([name, given]) => {
    const kept = Object.hasOwn(typed, name) ? typed[name] : undefined;
    const keep = (/** @type {Json} */ now) =>
      drafts.set(key, Object.assign(typed, { [name]: now }));
    return entry(name, resolved(given, schema), required.includes(name), kept, keep);
  });
  const read = () => {
    const wrong = entries.filter((each) => each.check());
    wrong[0]?.node.focus();
    if (wrong.length) throw new Error(t("Check: {0}", wrong.map((each) => each.label).join(", ")));
    return Object.fromEntries(
      entries.filter((each) => each.isSent()).map((each) => [each.name, each.read()]),
    );
  };
  return { nodes: entries.map((each) => each.shown), read };
}

/**
 * One field. An empty one is left out only if nothing would take its place unseen: if it is
 * required or has a default, it is sent as empty where the user ticks that, and else pointed out.
 * @param {string} name
 * @param {Json} property
 * @param {boolean} isRequired
 * @param {{texts: string[], empty: boolean} | undefined} kept
 * @param {(draft: Json) => unknown} keep
 */
function entry(name, property, isRequired, kept, keep) {
  const { node, read, kind, mayBeEmpty } = control(property);
  const hasPreset = node.value !== "";
  const title = String(property.title ?? "");
  const label = title && title.toLowerCase() !== name.replaceAll("_", " ") ? title : name;
  const problem = h("small.failure", { role: "alert" });
  const asEmpty = h("input", { type: "checkbox", checked: kept?.empty });
  const offer = h("label.row.small.muted.empty-offer", asEmpty, t("Send it empty"));
  const isSent = () => node.value !== "" || asEmpty.checked;
  if (kept?.texts) setTexts(node, kept.texts);
  node.ariaRequired = isRequired ? "true" : null;

  const problemNow = () => {
    if (node.validity.badInput) return node.validationMessage;
    if (!isSent()) return (isRequired || hasPreset) && t("Fill this in.");
    try {
      return breach(property, read());
    } catch (error) {
      return t("This is not valid JSON: {0}", messageOf(error));
    }
  };
  const check = () => {
    const found = problemNow();
    node.ariaInvalid = found ? "true" : null;
    fill(problem, found);
    return found;
  };
  const showOffer = () => {
    offer.hidden = !mayBeEmpty || node.value !== "";
    asEmpty.checked &&= !offer.hidden;
  };
  const oninput = () => {
    showOffer();
    keep({ texts: textsOf(node), empty: asEmpty.checked });
    if (node.ariaInvalid) check();
  };
  showOffer();
  const facts = h("small", [kind, isRequired && t("required")].filter(Boolean).join(" · "));
  const described = property.description && String(property.description);
  const shown = h(
    "div.field.entry",
    { oninput },
    field([label, facts], node, described),
    problem,
    offer,
  );
  return { name, label, node, read, check, isSent, shown };
}

/** @param {Control["node"]} node */
function textsOf(node) {
  return "options" in node ? [...node.selectedOptions].map((each) => each.value) : [node.value];
}

/** @param {Control["node"]} node @param {string[]} texts */
function setTexts(node, texts) {
  if ("options" in node)
    for (const each of node.options) each.selected = texts.includes(each.value);
  else node.value = texts[0];
}

/**
 * Which of the schema's limits a value breaks, if any.
 * @param {Json} limits
 * @param {Json} value
 */
function breach(limits, value) {
  if (typeof value === "string") {
    const { minLength, maxLength, pattern } = limits;
    const { length } = [...value];
    if (length < minLength) return t("Write at least {0} characters.", minLength);
    if (length > maxLength) return t("Write at most {0} characters.", maxLength);
    if (pattern && !matches(pattern, value)) return t("It must match {0}", pattern);
  } else if (Array.isArray(value)) {
    if (value.length < limits.minItems) return t("Give at least {0}.", limits.minItems);
    if (value.length > limits.maxItems) return t("Give at most {0}.", limits.maxItems);
  } else if (typeof value === "number") {
    const { minimum, maximum, exclusiveMinimum: above, exclusiveMaximum: below } = limits;
    if (value < minimum) return t("The least is {0}.", minimum);
    if (value > maximum) return t("The most is {0}.", maximum);
    if (typeof above === "number" && value <= above) return t("It must be above {0}.", above);
    if (typeof below === "number" && value >= below) return t("It must be below {0}.", below);
  }
  return null;
}

/** @param {string} pattern @param {string} text */
function matches(pattern, text) {
  try {
    return new RegExp(pattern, "u").test(text);
  } catch {
    return true; // it is in another dialect, and left to the server
  }
}

/**
 * With a reference followed, and "or null" dropped.
 * @param {Json} given
 * @param {Json} root
 */
function resolved(given, root) {
  /** @type {Json[]} */
  const all = Array.isArray(given?.anyOf) ? given.anyOf : [];
  const choices = all.filter((each) => each?.type !== "null");
  const property = { ...given, ...(choices.length === 1 && choices[0]) };
  const path = String(property.$ref).split("/").slice(1);
  return { ...(property.$ref && path.reduce((part, name) => part?.[name], root)), ...property };
}

/**
 * Pairs of a value and its label, if the schema allows only some values.
 * @param {Json} property
 * @returns {Json[][] | null}
 */
function choicesOf({ type, enum: values, enumNames, oneOf, anyOf }) {
  if (type === "boolean")
    return [
      [true, t("Yes")],
      [false, t("No")],
    ];
  if (Array.isArray(values))
    return values.map((value, index) => [value, enumNames?.[index] ?? value]);
  const titled = oneOf ?? anyOf;
  if (!Array.isArray(titled) || !titled.every((each) => each?.const !== undefined)) return null;
  return titled.map((each) => [each.const, each.title ?? each.const]);
}

/** @param {Json} property @returns {Control} */
function control(property) {
  const preset = property.default;
  const type = [property.type]
    .flat()
    .filter((each) => each !== "null")
    .join();
  const many = type === "array" && choicesOf(property.items ?? {});
  const choices = many || choicesOf({ ...property, type });
  if (choices) {
    const options = choices.map(([value, label]) => [JSON.stringify(value), String(label)]);
    const node = select(many ? options : [["", ""], ...options], null, { multiple: Boolean(many) });
    const presets = [preset].flat().map((each) => JSON.stringify(each));
    setTexts(node, presets);
    const chosen = () => textsOf(node).map(parse);
    return { node, read: () => (many ? chosen() : chosen()[0]), mayBeEmpty: Boolean(many) };
  }
  if (type === "integer" || type === "number") {
    const node = h("input", {
      type: "number",
      step: type === "integer" ? 1 : "any",
      value: preset,
    });
    const read = () => (/^-?[1-9]\d*$/.test(node.value) ? parse(node.value) : Number(node.value));
    return { node, read, kind: t(type) };
  }
  if (type === "string") {
    const node = INPUTS.has(property.format)
      ? h("input", { type: INPUTS.get(property.format), value: preset })
      : h("textarea", { rows: 1, value: preset });
    return { node, read: () => node.value, kind: t("text"), mayBeEmpty: !property.minLength };
  }
  if (type === "array" && property.items?.type === "string") {
    const node = h("textarea", { rows: 2, value: Array.isArray(preset) && preset.join("\n") });
    const read = () => node.value.split("\n").filter(Boolean);
    return { node, read, kind: t("one on each line"), mayBeEmpty: !property.minItems };
  }
  const node = h("textarea.mono", {
    rows: 2,
    placeholder: (type === "array" && "[]") || (type === "object" && "{}"),
    value: preset !== undefined && preset !== null && JSON.stringify(preset),
  });
  return { node, read: () => parse(node.value), kind: "JSON" };
}
