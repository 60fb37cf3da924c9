// A form made from a JSON Schema: of a tool, a macro, a prompt or a server's question.

import { parse } from "./api.js";
import { drafts, h } from "./dom.js";
import { field, select } from "./parts.js";
import { t } from "./words.js";

const INPUTS = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
]);

/** Returns its nodes, and `read()` for the values. What is typed is kept under `key`. */
export function fields(schema, key) {
  const typed = drafts.get(key) ?? {};
  const required = Array.isArray(schema?.required) ? schema.required : [];
  const entries = Object.entries(schema?.properties ?? {}).map(([name, given]) => {
    const property = resolved(given, schema);
    const { node, read, kind } = control(property);
    node.required = required.includes(name);
    if (Object.hasOwn(typed, name) && !node.multiple) node.value = typed[name];
    node.addEventListener("input", () =>
      drafts.set(key, Object.assign(typed, { [name]: node.value })),
    );
    const title = String(property.title ?? "");
    const label = title && title.toLowerCase() !== name.replaceAll("_", " ") ? title : name;
    const facts = h("small", [kind, node.required && t("required")].filter(Boolean).join(" · "));
    return {
      name,
      node,
      read,
      shown: field([label, facts], node, property.description && String(property.description)),
    };
  });
  const value = ({ name, read }) => {
    try {
      return [name, read()];
    } catch (error) {
      throw new Error(t("“{0}” is not valid JSON: {1}", name, error.message));
    }
  };
  return {
    nodes: entries.map((each) => each.shown),
    read: () => Object.fromEntries(entries.filter((each) => each.node.value !== "").map(value)),
  };
}

/** With a reference followed, and "or null" dropped. */
function resolved(given, root) {
  const choices = Array.isArray(given?.anyOf)
    ? given.anyOf.filter((each) => each?.type !== "null")
    : [];
  const property = { ...given, ...(choices.length === 1 && choices[0]) };
  const path = String(property.$ref).split("/").slice(1);
  return { ...(property.$ref && path.reduce((part, name) => part?.[name], root)), ...property };
}

/** Pairs of a value and its label, if the schema allows only some values. */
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
    for (const option of node.options) option.selected = presets.includes(option.value);
    const chosen = () => [...node.selectedOptions].map((option) => parse(option.value));
    return { node, read: () => (many ? chosen() : chosen()[0]) };
  }
  if (type === "integer" || type === "number") {
    const { minimum: min, maximum: max } = property;
    const node = h("input", {
      type: "number",
      step: type === "integer" ? 1 : "any",
      min,
      max,
      value: preset,
    });
    return {
      node,
      kind: type,
      read: () => (/^-?[1-9]\d*$/.test(node.value) ? parse(node.value) : Number(node.value)),
    };
  }
  if (type === "string") {
    const node = INPUTS.has(property.format)
      ? h("input", { type: INPUTS.get(property.format), value: preset })
      : h("textarea", { rows: 1, value: preset });
    return { node, kind: type, read: () => node.value };
  }
  if (type === "array" && property.items?.type === "string") {
    const node = h("textarea", { rows: 2, value: Array.isArray(preset) && preset.join("\n") });
    return {
      node,
      kind: t("one on each line"),
      read: () => node.value.split("\n").filter(Boolean),
    };
  }
  const placeholder = { array: "[]", object: "{}" }[type];
  const node = h("textarea.mono", {
    rows: 2,
    placeholder,
    value: preset != null && JSON.stringify(preset),
  });
  return { node, kind: "JSON", read: () => parse(node.value) };
}
