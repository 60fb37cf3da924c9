// The people who use this Vagus.

import { get, me } from "../../api.js";
import { h } from "../../dom.js";
import { ask, button, confirm, field } from "../../parts.js";
import { live, table } from "../../tables.js";
import { moment, number, t } from "../../words.js";
import { introduction, remove, save } from "./settings.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Visit } from "../../main.js"
 */

const CONSEQUENCE = t(
  "They are signed out at once. Their runs stop, and their key and linked accounts are deleted.",
);

/** @param {Json} caller */
function connected({ name, display, groups, address, last_seen, sessions }) {
  const revoke = () =>
    confirm(display || name, t("Revoke"), CONSEQUENCE, () => save("revocations", name, {}));
  return [
    [display || name, display && display !== name ? h("small.block", name) : null],
    groups.join(", "),
    address,
    moment(last_seen),
    number(sessions),
    me.admin && ![me.name, "user"].includes(name) && button(t("Revoke"), revoke, "danger"),
  ];
}

/** @param {Json} revocation */
function revoked({ name, since }) {
  const consequence = t("They can sign in again. Someone who had a key needs a new one.");
  const restore = () =>
    confirm(name, t("Let in again"), consequence, () => remove("revocations", name));
  return [name, moment(since), me.admin && button(t("Let in again"), restore)];
}

function revokeByName() {
  const name = h("input", { required: true });
  const hint = t("Their key’s name, or their id as the audit log has it.");
  const revoke = () => save("revocations", name.value.trim(), {});
  ask(t("Revoke someone"), t("Revoke"), revoke, field(t("Name"), name, hint), h("p", CONSEQUENCE));
}

/** @param {Visit} visit */
export async function people({ signal }) {
  const load = () => Promise.all([get("v1/admin/connections"), get("v1/admin/revocations")]);
  const columns = [t("Name"), t("Groups"), t("Address"), t("Last seen"), `>${t("Sessions")}`, ""];
  const list = await live(signal, load, ([{ callers, replicas }, { revoked: refused }]) => [
    callers.length
      ? table(columns, callers.map(connected))
      : h("p.muted", t("Nobody is connected.")),
    replicas.length > 1 && h("small", t("Across {0} replicas.", replicas.length)),
    refused.length > 0 && [
      h("h2", t("Revoked")),
      table([t("Name"), t("Since"), ""], refused.map(revoked)),
    ],
  ]);
  return [introduction(t("Who is connected now."), t("Revoke someone"), revokeByName), list];
}
