// The keys that people and programs sign in with.

import { changed, get, me, post, Refusal } from "../../api.js";
import { h } from "../../dom.js";
import { codeBlock } from "../../markdown.js";
import { ask, badge, button, confirm, dialog, empty, field, select, words } from "../../parts.js";
import { live, table } from "../../tables.js";
import { moment, t } from "../../words.js";
import { introduction, pathOf, remove } from "./settings.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Visit } from "../../main.js"
 */

const LIFETIMES = [7, 30, 90, 365].map((days) => [`${days}d`, t("In {0} days", days)]);

/** @param {Json} key @param {() => void} closeForm */
function showToken({ name, token }, closeForm) {
  closeForm();
  changed();
  const advice = t("Copy it now, and give it to {0}. It is not shown again.", name);
  dialog(t("The key for {0}", name), h("div.stack.token", h("p", advice), codeBlock(token)));
}

function add() {
  const name = h("input", { required: true, maxlength: 100, autocomplete: "off" });
  const groups = h("input", { placeholder: "sales, auditor" });
  const expires = select([...LIFETIMES, ["", t("Never")]], "90d");
  const same = h("input", { type: "checkbox" });
  const offer = h("label.row", { hidden: true }, same, t("It is for the same person as before"));
  /** @param {() => void} close */
  const create = async (close) => {
    const body = {
      name: name.value.trim(),
      groups: words(groups.value),
      same_person: same.checked,
    };
    try {
      showToken(
        await post("v1/admin/keys", { ...body, expires: expires.value || undefined }),
        close,
      );
    } catch (error) {
      if (error instanceof Refusal && error.code === "key_name_was_used") offer.hidden = false;
      throw error;
    }
  };
  ask(
    t("Add a key"),
    t("Create"),
    create,
    field(t("Name"), name),
    field(t("Groups"), groups, t("“admin” can change everything here, and “auditor” can see it.")),
    field(t("Expires"), expires),
    offer,
  );
}

/** @param {string} name */
function rotate(name) {
  const grace = select([
    ["", t("At once")],
    ["1h", t("In an hour")],
    ["1d", t("In a day")],
  ]);
  /** @param {() => void} close */
  const renew = async (close) =>
    showToken(
      await post(`${pathOf("keys", name)}/rotate`, { grace: grace.value || undefined }),
      close,
    );
  ask(t("A new key for {0}", name), t("Rotate"), renew, field(t("The old key ends"), grace));
}

/** @param {Json} key */
function row({ name, groups, created, expires }) {
  const consequence = t(
    "The key stops working at once. Its runs stop, and its accounts are unlinked.",
  );
  const revoke = () => confirm(name, t("Revoke"), consequence, () => remove("keys", name));
  const hasExpired = expires && Date.parse(expires) < Date.now();
  return [
    name,
    groups.join(", "),
    moment(created),
    hasExpired ? badge("expired") : expires ? moment(expires) : t("Never"),
    me.admin && [button(t("Rotate"), () => rotate(name)), button(t("Revoke"), revoke, "danger")],
  ];
}

/** @param {Visit} visit */
export async function keys({ signal }) {
  const columns = [t("Name"), t("Groups"), t("Created"), t("Expires"), ""];
  const list = await live(
    signal,
    () => get("v1/admin/keys"),
    ({ keys: all }) =>
      all.length
        ? table(columns, all.map(row))
        : empty(
            t("No keys"),
            t("Make one for each person or program, so that the audit log names them."),
          ),
  );
  const about = t("A key lets one person or program use the gateway, the API and this console.");
  return [introduction(about, t("Add a key"), add), list];
}
