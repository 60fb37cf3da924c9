// Adding, changing and removing servers.

import { get, parseTyped } from "../../api.js";
import { pretty } from "../../content.js";
import { h } from "../../dom.js";
import { ask, empty, field, toast } from "../../parts.js";
import { live, table } from "../../tables.js";
import { t } from "../../words.js";
import { actions, confirmRemoval, introduction, save } from "./settings.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Visit } from "../../main.js"
 */

/** @param {string} text */
const settingsIn = (text) => parseTyped(text.trim() || "{}");

/** @param {Json} listing @param {Json} [server] none for a new one */
function edit({ servers: all, admin_commands }, server) {
  const { url, ...rest } = server?.entry ?? {};
  const name = h("input", { required: true, value: server?.name, readonly: Boolean(server) });
  const address = h("input", { type: "url", value: url, placeholder: "https://example.com/mcp" });
  const more = h("textarea.mono", {
    rows: 5,
    value: Object.keys(rest).length > 0 && pretty(rest),
    placeholder: '{"headers": {"Authorization": "Bearer …"}}',
  });
  const put = async () => {
    const id = name.value.trim();
    if (!server && all.some((/** @type {Json} */ each) => each.name === id))
      throw new Error(t("There is a server “{0}” already.", id));
    const entry = { url: address.value || undefined, ...settingsIn(more.value) };
    const { warnings } = await save("servers", id, entry);
    if (warnings.length) toast(warnings.join("\n"), "wary");
  };
  const hints = [
    t("As in an entry of “mcpServers”. A secret is shown as [secret]: leave that to keep it."),
    !admin_commands && t("A server that runs a command can be added only in the config file."),
  ];
  ask(
    server ? server.name : t("Add a server"),
    t("Save"),
    put,
    field(t("Name"), name),
    field(t("Address"), address),
    field(t("Other settings"), more, hints.filter(Boolean).join(" ")),
  );
}

/** @param {Visit} visit */
export async function servers({ signal }) {
  const load = () => get("v1/admin/servers");
  const list = await live(signal, load, (listing) => {
    /** @param {Json} server */
    const row = (server) => [
      h("a", { href: `#/servers/${encodeURIComponent(server.name)}` }, server.name),
      [h("code.clamped", server.address), server.problem && h("p.failure", server.problem)],
      actions(
        server.source,
        () => edit(listing, server),
        () => confirmRemoval("servers", server.name, server.name),
      ),
    ];
    return listing.servers.length
      ? table([t("Name"), t("Address"), ""], listing.servers.map(row))
      : empty(t("No servers yet"), t("Add one by its address."));
  });
  const about = t("The servers whose tools everyone here can use, as far as the rules allow.");
  return [introduction(about, t("Add a server"), async () => edit(await load())), list];
}
