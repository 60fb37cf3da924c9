// What admins manage. Auditors see the same, with nothing that changes it.

import { me } from "../api.js";
import { h } from "../dom.js";
import { empty, heading, NotFound } from "../parts.js";
import { t } from "../words.js";
import { budgets } from "./admin/budgets.js";
import { keys } from "./admin/keys.js";
import { limits } from "./admin/limits.js";
import { people } from "./admin/people.js";
import { rules } from "./admin/rules.js";
import { servers } from "./admin/servers.js";
import { usage } from "./admin/usage.js";

/** @import { Page, Visit } from "../main.js" */

/** @type {[name: string, title: string, Page][]} */
const TABS = [
  ["people", t("People"), people],
  ["keys", t("Keys"), keys],
  ["servers", t("Servers"), servers],
  ["rules", t("Rules"), rules],
  ["limits", t("Limits"), limits],
  ["usage", t("Usage"), usage],
  ["budgets", t("Budgets"), budgets],
];

/** @param {Visit} visit */
export async function admin(visit) {
  if (!me.auditor)
    return h("div.page", empty(t("For admins and auditors"), t("Ask an admin for what you need.")));
  const chosen = TABS.find(([name]) => name === (visit.path[0] || "people"));
  if (!chosen) throw new NotFound(t("There is no such page."));
  const tabs = TABS.map(([name, title]) => {
    const current = name === chosen[0] && "page";
    return h("a", { id: `tab ${name}`, href: `#/admin/${name}`, "aria-current": current }, title);
  });
  const role = !me.admin && h("span.badge.plain", t("An auditor can see, and cannot change"));
  return h("div.page", heading(t("Admin"), role), h("div.tabs", tabs), await chosen[2](visit));
}
