// MCP Apps: a tool's own page, in a sandboxed frame. All that it asks for comes here as JSON-RPC.

import { changed, me, post, request } from "./api.js";
import { Consents } from "./apps/consents.js";
import { contextOf, watchContext } from "./apps/context.js";
import { revealed } from "./content.js";
import { fill, h } from "./dom.js";
import { alert, button, iconButton, messageOf } from "./parts.js";
import { t } from "./words.js";

/** @import { Json } from "./api.js" */

const PROTOCOL = "2026-01-26";
const MAX_HEIGHT = 1200;
const MAX_REQUESTS = 16; // under way at once
const MAX_STATES = 10; // with one message
const MAX_STATE_CHARACTERS = 20_000;
const PROXY_MS = 3000; // for the sandbox to report, once its frame has loaded

/** The apps that are shown. @type {Set<ToolApp>} */
const shown = new Set();

addEventListener("message", (event) => {
  for (const app of shown) app.receive(event);
});
addEventListener("hashchange", () => {
  for (const app of shown) app.close();
});
watchContext(() => {
  for (const app of shown) app.updateContext();
});

/**
 * Send a message to a run, with what its apps want the model to know.
 * @param {string} runId
 * @param {object} body
 */
export async function sendMessage(runId, body) {
  const telling = [...shown].filter(
    (app) => app.runId === runId && app.node.isConnected && app.state,
  );
  const apps = Object.fromEntries(telling.slice(-MAX_STATES).map((app) => [app.tool, app.state]));
  const isTold = telling.length > 0 && !("prompt" in body && body.prompt);
  await post(`v1/runs/${runId}/messages`, isTold ? { ...body, apps } : body).finally(changed);
  for (const app of isTold ? telling : []) app.state = "";
}

export class ToolApp {
  state = "";
  #status = h("span.muted.clipped");
  #consents = new Consents();
  #stage = h("div.app-stage");
  #leave = iconButton("close", t("Close"), () => this.#display("inline"));
  /** @type {HTMLIFrameElement | null} */
  #frame = null;
  /** @type {Json} */
  #page = null;
  /** @type {Map<unknown, AbortController>} */
  #requests = new Map();
  #isReady = false;
  #hasProxy = false;
  #mode = "inline";
  #context = "";
  /** @type {Json} */
  #ending = null;
  #arguments;
  #path;

  /** @param {string} runId @param {Json} event  the call's `call_sent` */
  constructor(runId, event) {
    this.runId = runId;
    this.tool = event.origin.id;
    this.#arguments = event.arguments;
    this.#path = `v1/runs/${runId}/apps/${encodeURIComponent(this.tool)}`;
    this.#leave.hidden = true;
    const owner = h("span.badge.plain", t("App of {0}", revealed(event.origin.server)));
    const bar = h("div.row.app-bar", owner, this.#status, this.#leave);
    this.node = h("div.tool-app", bar, this.#consents.node, this.#stage);
    const nearby = new IntersectionObserver((entries) => {
      if (!entries.some((each) => each.isIntersecting)) return;
      nearby.disconnect();
      this.#open();
    });
    nearby.observe(this.node);
    new ResizeObserver(() => this.updateContext()).observe(this.#stage);
  }

  /** @param {Json} event  the call's `tool_result` */
  ended(event) {
    this.#ending = event;
    if (this.#isReady) this.#sendEnding();
  }

  /** @param {MessageEvent} event */
  receive({ source, data }) {
    if (!source || source !== this.#frame?.contentWindow || data?.jsonrpc !== "2.0") return;
    if (typeof data.method !== "string") return;
    if (data.id === undefined) this.#onNotification(data.method, data.params ?? {});
    else this.#onRequest(data.id, data.method, data.params ?? {});
  }

  updateContext() {
    if (!this.#isReady) return;
    const context = contextOf(this.#stage, this.#mode, MAX_HEIGHT);
    if (JSON.stringify(context) === this.#context) return;
    this.#context = JSON.stringify(context);
    this.#send({ method: "ui/notifications/host-context-changed", params: context });
  }

  close() {
    if (this.#isReady) this.#send({ id: "teardown", method: "ui/resource-teardown", params: {} });
    for (const each of this.#requests.values()) each.abort();
    shown.delete(this);
    this.#frame = null;
    this.#isReady = this.#hasProxy = false;
  }

  async #open() {
    fill(this.#stage);
    try {
      const body = { console: new URL(".", location.href).href };
      this.#page = await this.#ask("", body, new AbortController().signal);
      const domains = [...new Set(Object.values(this.#page.csp).flat())].join(", ");
      this.#status.title = domains;
      fill(this.#status, domains && t("It can reach {0}", domains));
      this.#load(Boolean(this.#page.own_origin));
    } catch (error) {
      this.#fail(messageOf(error));
    }
  }

  /** Its own origin needs a host name that the browser or a proxy may not know. */
  #load(/** @type {boolean} */ ownOrigin) {
    const frame = h("iframe", {
      title: t("App of {0}", this.tool),
      sandbox: `allow-scripts allow-forms${ownOrigin ? " allow-same-origin" : ""}`,
      allow: this.#page.clipboard && "clipboard-write *",
      src: ownOrigin ? this.#page.own_origin : this.#page.opaque_origin,
    });
    const check = () => {
      if (this.#hasProxy || this.#frame !== frame) return;
      if (ownOrigin) this.#load(false);
      else this.#fail(t("The app's frame did not load."));
    };
    frame.addEventListener("load", () => setTimeout(check, PROXY_MS));
    for (const app of shown) if (!app.node.isConnected) app.close();
    shown.add(this);
    this.#frame = frame;
    fill(this.#stage, frame);
  }

  /** @param {string} message */
  #fail(message) {
    this.close();
    const again = button(t("Try again"), () => this.#open());
    fill(this.#stage, alert(message, "wary", again));
  }

  /** @param {object} message */
  #send(message) {
    // An opaque origin has no name to send to. Through JSON, a long integer can be cloned.
    const plain = JSON.parse(JSON.stringify({ jsonrpc: "2.0", ...message }));
    this.#frame?.contentWindow?.postMessage(plain, "*");
  }

  #sendEnding() {
    const { status, content, structured, is_error: isError, meta } = this.#ending;
    if (["ok", "error"].includes(status)) {
      const data = { structuredContent: structured ?? undefined, _meta: meta ?? undefined };
      this.#send({ method: "ui/notifications/tool-result", params: { content, isError, ...data } });
    } else {
      const reason = content[0]?.text ?? status;
      this.#send({ method: "ui/notifications/tool-cancelled", params: { reason } });
    }
  }

  /** @param {string} method @param {Json} params */
  #onNotification(method, params) {
    if (method === "ui/notifications/sandbox-proxy-ready" && !this.#hasProxy) {
      this.#hasProxy = true;
      const { html, csp } = this.#page;
      const loaded = { html, csp, permissions: this.#permissions() };
      this.#send({ method: "ui/notifications/sandbox-resource-ready", params: loaded });
    } else if (method === "ui/notifications/initialized") {
      this.#isReady = true;
      this.#send({ method: "ui/notifications/tool-input", params: { arguments: this.#arguments } });
      if (this.#ending) this.#sendEnding();
    } else if (method === "ui/notifications/size-changed" && Number.isFinite(params.height)) {
      const height = Math.ceil(Math.min(Math.max(params.height, 40), MAX_HEIGHT));
      if (this.#mode === "inline") this.#stage.style.setProperty("--height", `${height}px`);
    } else if (method === "notifications/cancelled") {
      this.#requests.get(params.requestId)?.abort();
    }
  }

  /** @param {unknown} id @param {string} method @param {Json} params */
  async #onRequest(id, method, params) {
    /** @type {(code: number, message: string) => void} */
    const refuse = (code, message) => this.#send({ id, error: { code, message } });
    if (this.#requests.size >= MAX_REQUESTS || this.#requests.has(id)) {
      return refuse(
        -32000,
        `An app may have ${MAX_REQUESTS} requests under way, each with its id.`,
      );
    }
    const cancelling = new AbortController();
    this.#requests.set(id, cancelling);
    try {
      const result = await this.#answer(method, params, cancelling.signal);
      if (result) this.#send({ id, result });
      else refuse(-32601, "Method not found");
    } catch (error) {
      refuse(-32000, messageOf(error));
    } finally {
      this.#requests.delete(id);
    }
  }

  /** @param {string} method @param {Json} params @param {AbortSignal} signal */
  async #answer(method, params, signal) {
    switch (method) {
      case "ui/initialize":
      case "initialize":
        return this.#greeting();
      case "ping":
        return {};
      case "tools/call": {
        const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
        return this.#ask("/calls", { name: params.name, arguments: params.arguments, id }, signal);
      }
      case "resources/read":
        return this.#ask("/reads", { uri: params.uri }, signal);
      case "ui/open-link":
        await this.#consents.link(String(params.url), signal);
        return {};
      case "ui/message": {
        const task = textOf(params.content);
        await this.#consents.message(task, signal);
        await sendMessage(this.runId, { task, steer: true, attended: true });
        return {};
      }
      case "ui/update-model-context": {
        const data = params.structuredContent && JSON.stringify(params.structuredContent);
        const state = [textOf(params.content), data].filter(Boolean).join("\n");
        if (state.length > MAX_STATE_CHARACTERS)
          throw new Error(`The context may have ${MAX_STATE_CHARACTERS} characters.`);
        this.state = state;
        return {};
      }
      case "ui/request-display-mode":
        // Only after a click, or a page could cover the console again as soon as it was closed.
        if (params.mode === "inline") this.#display("inline");
        if (params.mode === "fullscreen" && this.#isInUse()) this.#display("fullscreen");
        return { mode: this.#mode };
    }
  }

  /** Send a request to the page's server, with the user's approval if the guard wants it. */
  async #ask(
    /** @type {string} */ route,
    /** @type {object} */ body,
    /** @type {AbortSignal} */ signal,
  ) {
    const path = this.#path + route;
    const send = async (/** @type {object | undefined} */ reply) => {
      if (route === "/calls") return post(path, { ...body, ...reply });
      const sent = { method: "POST", body: JSON.stringify({ ...body, ...reply }) };
      return (await request(path, sent)).json(); // a read needs no idempotency key
    };
    return this.#consents.approved(send, signal);
  }

  #greeting() {
    const context = contextOf(this.#stage, this.#mode, MAX_HEIGHT);
    this.#context = JSON.stringify(context);
    return {
      protocolVersion: PROTOCOL,
      hostInfo: { name: "vagus", version: me.version },
      hostCapabilities: {
        openLinks: {},
        serverTools: {},
        serverResources: {},
        message: { text: {} },
        updateModelContext: { text: {}, structuredContent: {} },
        sandbox: { csp: this.#page.csp, permissions: this.#permissions() },
      },
      hostContext: { ...context, toolInfo: { tool: this.#page.tool } },
    };
  }

  #permissions() {
    return this.#page.clipboard ? { clipboardWrite: {} } : {};
  }

  #isInUse() {
    return document.activeElement === this.#frame && navigator.userActivation?.isActive !== false;
  }

  /** @param {string} mode */
  #display(mode) {
    this.#mode = mode;
    // A popover rises above all else without moving the frame, which would load its page again.
    this.node.popover = mode === "fullscreen" ? "manual" : null;
    if (mode === "fullscreen") this.node.togglePopover(true);
    this.#leave.hidden = mode !== "fullscreen";
    this.updateContext();
  }
}

/** The text of one content block or several. Any other kind becomes a note. */
function textOf(/** @type {Json} */ content) {
  return [content ?? []]
    .flat()
    .map((each) => (each?.type === "text" ? each.text : `[${each?.type}, which was left out]`))
    .join("\n");
}
