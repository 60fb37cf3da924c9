// What the tabs share. A setting comes from the config file, or was made through the API.

import { changed, me, post } from "../../api.js";
import { h } from "../../dom.js";
import { button, confirm, field, words } from "../../parts.js";
import { t } from "../../words.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Work } from "../../parts.js"
 */

/**
 * What a tab is for, and its button for admins.
 * @param {string} text
 * @param {string} [label]
 * @param {Work} [add]
 */
export function introduction(text, label, add) {
  const adding = me.admin && add && button(label, add, "primary");
  return h("div.heading.introduction", h("p.muted", text), adding);
}

/** @param {string} kind such as "rules" @param {string} id */
export function pathOf(kind, id) {
  return `v1/admin/${kind}/${encodeURIComponent(id)}`;
}

/** @param {string} kind @param {string} id @param {Json} setting */
export function save(kind, id, setting) {
  return post(pathOf(kind, id), setting, "PUT").finally(changed);
}

/** @param {string} kind @param {string} id */
export function remove(kind, id) {
  return post(pathOf(kind, id), {}, "DELETE").finally(changed);
}

/** An id for a new setting. */
export function newId() {
  return crypto
    .getRandomValues(new Uint32Array(2))
    .reduce((id, each) => id + each.toString(36), "");
}

/**
 * A row's last cell.
 * @param {string} source "file" or "api"
 * @param {Work} edit
 * @param {Work} askToRemove
 */
export function actions(source, edit, askToRemove) {
  if (source === "file") return h("small", t("In the config file"));
  return me.admin && [button(t("Edit"), edit), button(t("Delete"), askToRemove, "danger")];
}

/** @param {string} kind @param {string} id @param {string} title */
export function confirmRemoval(kind, id, title) {
  confirm(title, t("Delete"), t("It ends at once, for everyone."), () => remove(kind, id));
}

/** The control for whom a rule or a limit is for. @param {string[]} who */
export function whoField(who = []) {
  const node = h("input.mono", { value: who.join(", "), placeholder: "user:ann, group:sales" });
  const read = () => words(node.value, /[,，;；\n]/);
  return { shown: field(t("Who"), node, t("Leave it empty for everyone.")), read };
}

/** @param {string[]} who */
export function whoCell(who = []) {
  return who.length ? h("code", who.join(", ")) : t("Everyone");
}
