// The caller's own accounts at the servers that need one.

import { changed, get, post } from "../api.js";
import { h } from "../dom.js";
import { ask, badge, button, confirm, empty, field, heading, NotFound } from "../parts.js";
import { live, table } from "../tables.js";
import { moment, t } from "../words.js";

/**
 * @import { Json } from "../api.js"
 * @import { Visit } from "../main.js"
 */

/** @returns {Promise<Json[]>} */
async function listAccounts() {
  return (await get("v1/accounts")).accounts;
}

/**
 * @param {Json} account
 * @param {string} [madeFor] from the link that another host was given
 */
function card({ server, kind, state, since, address, help }, madeFor) {
  const path = `v1/accounts/${encodeURIComponent(server)}`;
  const logIn = async () => location.assign((await post(`${path}/login`, { for: madeFor })).url);
  const giveKey = () => {
    const key = h("input", { type: "password", required: true, autocomplete: "off" });
    const save = () => post(`${path}/key`, { key: key.value.trim(), for: madeFor }, "PUT");
    ask(server, t("Save"), () => save().finally(changed), field(t("Your key"), key, help));
  };
  const unlink = () =>
    confirm(server, t("Unlink"), t("Vagus forgets your login or key for this server."), () =>
      post(path, {}, "DELETE").finally(changed),
    );
  const isLinked = state === "linked";
  const [label, link] =
    kind === "key"
      ? [isLinked ? t("Replace the key") : t("Enter your key"), giveKey]
      : [isLinked ? t("Link another account") : t("Link"), logIn];
  return h(
    "div.card.stack.linked",
    h("div.heading", h("h2", server), badge(state)),
    h("p.muted", t("Your login or key is sent only to {0}.", address)),
    since && h("small", t("Linked: {0}", moment(since))),
    h(
      "div.row",
      button(label, link, isLinked ? "plain" : "primary"),
      state !== "unlinked" && button(t("Unlink"), unlink, "danger"),
    ),
  );
}

/** A program that is signed in to Vagus as the caller. @param {Json} signIn */
function signedIn({ id, client, redirect_uri, created }) {
  const end = () =>
    confirm(
      client,
      t("Sign out"),
      t("It can no longer use your tools, until you sign in again."),
      () => post(`v1/sign-ins/${encodeURIComponent(id)}`, {}, "DELETE").finally(changed),
    );
  const host = URL.parse(redirect_uri)?.host;
  return [[client, h("small.block", host)], moment(created), button(t("Sign out"), end, "danger")];
}

/** @param {Visit} visit */
export async function accounts({ path: [server, madeFor], signal }) {
  if (server && !(await listAccounts()).some((each) => each.server === server))
    throw new NotFound(t("There is no account to link for “{0}”.", server));
  const nothing = empty(
    t("No accounts to link"),
    t("A server that acts in your name, with your own login or key, is listed here."),
  );
  const list = await live(signal, listAccounts, (all) => {
    const asked = all.filter((each) => each.server === server).map((each) => card(each, madeFor));
    const others = all.filter((each) => each.server !== server).map((each) => card(each));
    return all.length ? h("div.tiles", asked, others) : nothing;
  });
  const apps = await live(
    signal,
    () => get("v1/sign-ins"),
    ({ sign_ins: all }) =>
      all.length > 0 && [
        h("h2", t("Apps that are signed in as you")),
        table([t("Name"), t("Since"), ""], all.map(signedIn)),
      ],
  );
  return h("div.page", heading(t("My accounts")), list, apps);
}
