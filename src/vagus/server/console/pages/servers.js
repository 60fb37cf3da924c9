import { changed, get, me, poll, post } from "../api.js";
import { pretty, resource } from "../content.js";
import { drafts, fill, h } from "../dom.js";
import { codeBlock } from "../markdown.js";
import { alert, badge, button, dialog, disclosure, empty, heading, toast } from "../parts.js";
import { trial } from "../trial.js";
import { duration, t } from "../words.js";

const address = (...parts) => `#/servers/${parts.map(encodeURIComponent).join("/")}`;

export async function servers({ path: [name, tool], options, signal }) {
  const { servers: all } = await get("v1/servers");
  if (!name) return overview(all, signal);
  const server = all.find((each) => each.name === name);
  if (!server) throw new Error(t("There is no server “{0}”.", name));
  return detail(server, tool, options.run, signal);
}

/** Call `show` with the servers whenever they differ from what it last got. */
function watch(signal, show) {
  let shown;
  const look = async () => {
    const { servers: all } = await get("v1/servers");
    if (shown === JSON.stringify(all)) return;
    shown = JSON.stringify(all);
    show(all);
  };
  poll(look, signal);
}

function facts({ kind, revision, start_seconds }) {
  const started = start_seconds && t("started in {0}", duration(start_seconds));
  return [t(kind), revision && `MCP ${revision}`, started].filter(Boolean).join(" · ");
}

function overview(first, signal) {
  const card = (server) =>
    h(
      "a.card.stack.server",
      { href: address(server.name) },
      h("div.heading", h("h2", server.name), badge(server.state)),
      h("small", facts({ ...server, start_seconds: null })),
      server.failure
        ? h("p.failure", server.failure)
        : [
            h("p", t("Tools: {0}", server.tools.length)),
            h(
              "small.mono.clipped",
              server.tools
                .slice(0, 8)
                .map((name) => short(server, name))
                .join(", "),
            ),
          ],
    );
  const nothing = empty(
    t("No servers yet"),
    t("Add one with “vagus add”, or bring your other hosts’ with “vagus import”."),
  );
  const cards = h("div");
  const show = (all) => fill(cards, all.length ? h("div.tiles", all.map(card)) : nothing);
  const reload = async () => {
    await post("v1/servers/reload").finally(changed);
    toast(t("The config was read again."), "good");
  };
  show(first);
  watch(signal, show);
  return h(
    "div.page",
    heading(t("Servers"), me.admin && button(t("Reload the config"), reload)),
    cards,
  );
}

function short(server, tool) {
  return tool.startsWith(`${server.name}__`) ? tool.slice(server.name.length + 2) : tool;
}

async function detail(server, toolName, runId, signal) {
  const path = `v1/servers/${encodeURIComponent(server.name)}`;
  const offered = await get("v1/tools");
  const names = new Set(server.tools);
  const tools = offered.tools.filter((each) => names.has(each.name));
  const chosen = tools.find((each) => each.name === toolName) ?? tools[0];

  const health = h("div.stack");
  const show = (all) => {
    const now = all.find((each) => each.name === server.name) ?? server;
    fill(
      health,
      h("div.row", badge(now.state), h("small", facts(now))),
      now.failure && alert(now.failure),
    );
    if (now.tools.length && !tools.length) dispatchEvent(new Event("hashchange"));
  };
  show([server]);
  watch(signal, show);

  const showLog = async () => {
    const { log } = await get(`${path}/log`);
    dialog(
      t("Log"),
      log ? codeBlock(log) : h("p.muted", t("It has written nothing since it started.")),
    );
  };
  const restart = () => post(`${path}/restart`).finally(changed);
  const actions = [
    server.resources.length > 0 && button(t("Resources"), () => showResources(server.resources)),
    me.admin && [button(t("Log"), showLog), button(t("Restart"), restart)],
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
  return h("div.page", heading(title, actions), health, bench ?? nothing);
}

function toolList(server, tools, chosen) {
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

function showResources(uris) {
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
