// The connected servers and what they offer.

import { changed, get, me, post } from "../api.js";
import { pretty, resource } from "../content.js";
import { drafts, fill, h } from "../dom.js";
import { codeBlock } from "../markdown.js";
import {
  alert,
  badge,
  button,
  dialog,
  disclosure,
  empty,
  heading,
  NotFound,
  toast,
} from "../parts.js";
import { live } from "../tables.js";
import { trial } from "../trial.js";
import { duration, explain, t } from "../words.js";

/**
 * @import { Json } from "../api.js"
 * @import { Visit } from "../main.js"
 */

/** @param {string[]} parts */
const address = (...parts) => `#/servers/${parts.map(encodeURIComponent).join("/")}`;

/** @returns {Promise<{servers: Json[], config_problem: string | null}>} */
const listServers = () => get("v1/servers");

/** @param {Visit} visit */
export async function servers({ path: [name, tool], options, signal }) {
  if (!name) return overview(signal);
  const server = (await listServers()).servers.find((each) => each.name === name);
  if (!server) throw new NotFound(t("There is no server “{0}”.", name));
  return detail(server, tool, options.run, signal);
}

/** @param {Json} server */
function facts({ kind, revision, start_seconds }) {
  const started = start_seconds && t("started in {0}", duration(start_seconds));
  return [t(kind), revision && `MCP ${revision}`, started].filter(Boolean).join(" · ");
}

/** @param {Json} server */
function failureOf({ failure, coded, failed_for: callers }) {
  const cause = explain(failure, coded);
  return callers.length ? `${t("It has failed for: {0}", callers.join(", "))}\n${cause}` : cause;
}

/** @param {Json} server */
function card(server) {
  const first = server.tools.slice(0, 8).map((/** @type {string} */ name) => short(server, name));
  return h(
    "a.card.stack.server",
    { href: address(server.name) },
    h("div.heading", h("h2", server.name), badge(server.needs_account ? "unlinked" : server.state)),
    h("small", facts({ ...server, start_seconds: null })),
    server.failure
      ? h("p.failure", failureOf(server))
      : [h("p", t("Tools: {0}", server.tools.length)), h("small.mono.clipped", first.join(", "))],
  );
}

/** @param {AbortSignal} signal */
async function overview(signal) {
  const nothing = empty(
    t("No servers yet"),
    t("Add one with “vagus add”, or bring your other hosts’ with “vagus import”."),
  );
  const cards = await live(signal, listServers, ({ servers: all, config_problem: problem }) => [
    problem &&
      alert(`${t("The config has an error, so the one from before stays in force.")}\n${problem}`),
    all.length ? h("div.tiles", all.map(card)) : nothing,
  ]);
  const reload = async () => {
    const { failed } = await post("v1/servers/reload").finally(changed);
    if (failed.length)
      toast(t("The config was read again. These have failed: {0}", failed.join(", ")));
    else toast(t("The config was read again."), "good");
  };
  const actions = me.admin && button(t("Reload the config"), reload);
  return h("div.page", heading(t("Servers"), actions), cards);
}

/** @param {Json} server @param {string} tool */
function short(server, tool) {
  return tool.startsWith(`${server.name}__`) ? tool.slice(server.name.length + 2) : tool;
}

/**
 * @param {Json} server
 * @param {string | undefined} toolName
 * @param {string | undefined} runId
 * @param {AbortSignal} signal
 */
async function detail(server, toolName, runId, signal) {
  const path = `v1/servers/${encodeURIComponent(server.name)}`;
  /** @type {{tools: Json[]}} */
  const offered = await get("v1/tools");
  const names = new Set(server.tools);
  const tools = offered.tools.filter((each) => names.has(each.name));
  const chosen = toolName ? tools.find((each) => each.name === toolName) : tools[0];
  const mayComeBack = !tools.length && server.state !== "ready";
  if (toolName && !chosen && !mayComeBack)
    throw new NotFound(t("There is no tool “{0}”.", toolName));

  const accounts = `#/accounts/${encodeURIComponent(server.name)}`;
  const linking = h("a.button", { href: accounts }, t("Link your account"));
  const load = async () => (await listServers()).servers.find((each) => each.name === server.name);
  const health = await live(signal, load, (now) => {
    if (!now) return alert(t("There is no server “{0}”.", server.name));
    if (now.tools.length && !server.tools.length) dispatchEvent(new Event("hashchange"));
    return [
      h("div.row", badge(now.state), h("small", facts(now))),
      now.needs_account &&
        alert(t("This server acts in your name, so it needs your account."), "wary", linking),
      now.failure && alert(failureOf(now)),
    ];
  });

  const showLog = async () => {
    const { log } = await get(`${path}/log`);
    dialog(t("Log"), log ? codeBlock(log) : h("p.muted", t("It has written nothing.")));
  };
  const restart = () => post(`${path}/restart`).finally(changed);
  const actions = [
    server.resources.length > 0 && button(t("Resources"), () => showResources(server.resources)),
    me.auditor && button(t("Log"), showLog),
    me.admin && button(t("Restart"), restart),
  ];
  const title = [h("a", { href: "#/servers" }, t("Servers")), " / ", server.name];
  const nothing = empty(
    t("No tools"),
    t("It offers none, or the rules hide them from you. “vagus doctor” says which."),
  );
  const bench =
    chosen &&
    h(
      "div.bench",
      toolList(server, tools, chosen),
      toolView(chosen, address(server.name, chosen.name), runId, signal),
    );
  return h(
    "div.page",
    heading(title, actions),
    health,
    bench ?? (!server.failure && !server.needs_account && nothing),
  );
}

/** @param {Json} server @param {Json[]} tools @param {Json} chosen */
function toolList(server, tools, chosen) {
  /** @param {Json} tool */
  const entry = ({ name, description }) =>
    h(
      "a.option",
      {
        id: `tool ${name}`,
        href: address(server.name, name),
        "aria-current": name === chosen.name && "page",
      },
      h("code", short(server, name)),
      h("small.clipped", String(description ?? "")),
    );
  const entries = tools.map(entry);
  const [key, label] = [`filter ${server.name}`, t("Filter the tools")];
  const filter = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: drafts.get(key),
  });
  const narrow = () => {
    const wanted = filter.value.toLowerCase();
    for (const each of entries) each.hidden = !each.textContent.toLowerCase().includes(wanted);
    drafts.set(key, filter.value);
  };
  filter.addEventListener("input", narrow);
  narrow();
  return h("div.stack", filter, h("div.options", entries));
}

/**
 * @param {Json} tool
 * @param {string} place
 * @param {string | undefined} runId
 * @param {AbortSignal} signal
 */
function toolView(tool, place, runId, signal) {
  const { readOnlyHint, destructiveHint } = tool.annotations ?? {};
  const claim =
    (readOnlyHint && t("says that it only reads")) ||
    (destructiveHint && t("says that it can destroy"));
  return trial(
    {
      path: `v1/tools/${encodeURIComponent(tool.name)}`,
      schema: tool.inputSchema,
      place,
      runId,
      signal,
    },
    h("div.row", h("h2.mono", tool.name), claim && h("span.badge.plain", claim)),
    tool.description && h("p.muted.description", String(tool.description)),
    disclosure("more", t("Definition"), () => codeBlock(pretty(tool))),
  );
}

/** @param {string[]} uris */
function showResources(uris) {
  /** @param {string} uri */
  const entry = (uri) => {
    const body = h("div.stack");
    const load = () => {
      get("v1/resources/contents", { uri }).then(
        ({ contents }) => fill(body, contents.map(resource)),
        (error) => fill(body, alert(error.message)),
      );
      return body;
    };
    return disclosure("call", h("code.clipped", uri), load);
  };
  dialog(t("Resources"), h("div.card.flush", uris.map(entry)));
}
