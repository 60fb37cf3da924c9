// One conversation with the agent.

import { changed, get, me, post } from "../api.js";
import { sendMessage } from "../apps.js";
import { showChanges, showContext, showMemory, takeBack } from "../chat/dialogs.js";
import { chatList, deleteChat, renameChat, titleOf } from "../chat/list.js";
import { uploadsOf } from "../chat/messages.js";
import { showUploads } from "../chat/uploads.js";
import { Composer } from "../composer.js";
import { fill, h, icon } from "../dom.js";
import { button, heading } from "../parts.js";
import { transcript } from "../transcript.js";
import { t } from "../words.js";

/** @import { Json } from "../api.js" */

const NEAR_THE_END = 120; // pixels

/** @param {{path: string[], options: Record<string, string>, signal: AbortSignal}} place */
export function chat({ path: [runId], options, signal }) {
  if (runId === "all") return chatList(options.search ?? "");
  return runId ? conversation(runId, signal) : opening(signal);
}

/** @param {AbortSignal} signal */
function opening(signal) {
  /** @param {object} body */
  const send = async (body) => {
    const { run_id } = await post("v1/runs", body);
    if (!signal.aborted) location.hash = `/chat/${run_id}`;
    return run_id;
  };
  const composer = new Composer({ send, signal });
  const advice = t(
    "The model works with your servers’ tools, and asks you before any call that your rules do not allow.",
  );
  const ways = h(
    "div.row.ways",
    h("a.button", { href: "#/chat/all" }, icon("search"), t("Your chats")),
    button([icon("file"), t("Your files")], () => showUploads((file) => composer.attach(file))),
    button([icon("library"), t("Memory")], showMemory),
    h("a.button", { href: "#/servers" }, icon("servers"), t("Tools")),
  );
  return h(
    "div.opening",
    h("h1", t("What should Vagus do?")),
    h("p.muted", advice),
    composer.node,
    ways,
  );
}

/**
 * @param {string} runId
 * @param {AbortSignal} signal
 */
async function conversation(runId, signal) {
  const path = `v1/runs/${encodeURIComponent(runId)}`;
  const run = await get(path);
  const isOwn = run.caller === me.name && !["call", "macro"].includes(run.kind);
  /** @param {object} body */
  const send = async (body) => {
    scroller.follow();
    await sendMessage(runId, body);
    return runId;
  };
  const stop = () => post(`${path}/cancel`).finally(changed);
  const composer = isOwn ? new Composer({ runId, model: run.model, send, stop, signal }) : null;
  /** @type {Json[]} */
  let changes = [];
  const log = transcript(runId, signal, {
    told(news) {
      composer?.update(news);
      changes = news.changes;
    },
    rewind: composer
      ? (turn, said) => takeBack(runId, turn, () => composer.restore(said.text, uploadsOf(said)))
      : undefined,
  });
  const scroller = following(log);

  const name = h("span", titleOf(run));
  const retitle = () => fill(name, titleOf(run));
  const actions =
    composer &&
    menu([
      ["rename", t("Rename"), () => renameChat(run, retitle)],
      ["file", t("Changed files"), () => showChanges(runId, changes)],
      ["attach", t("Your files"), () => showUploads((file) => composer.attach(file))],
      ["library", t("Memory"), showMemory],
      ["audit", t("Context"), () => showContext(runId)],
      ["rewind", t("Undo"), () => takeBack(runId)],
      ["trash", t("Delete"), () => deleteChat(run, () => location.replace("#/chat"))],
    ]);
  const title = heading(
    name,
    run.profile && h("span.badge.plain", { title: t("Profile") }, run.profile),
    iconLink("search", t("Your chats"), "#/chat/all"),
    iconLink("plus", t("New chat"), "#/chat"),
    actions,
  );
  return h("div.chat", title, scroller.node, composer?.node);
}

/**
 * A box that stays at the end of its content, until the reader scrolls back or opens something.
 * @param {HTMLElement} content
 */
function following(content) {
  const node = h("div.conversation", content);
  let [follows, top] = [true, 0];
  node.addEventListener("scroll", () => {
    const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_THE_END;
    if (atEnd || node.scrollTop < top) follows = atEnd;
    top = node.scrollTop;
  });
  content.addEventListener("click", ({ target }) => {
    follows &&= !(/** @type {Element} */ (target).closest("summary"));
  });
  const observer = new ResizeObserver(() => follows && node.scrollTo(0, node.scrollHeight));
  observer.observe(content);
  observer.observe(node);
  const follow = () => {
    follows = true;
  };
  return { node, follow };
}

/** @type {(name: string, label: string, href: string) => HTMLElement} */
const iconLink = (name, label, href) =>
  h("a.quiet", { href, title: label, "aria-label": label }, icon(name));

/** @param {[string, string, () => unknown][]} entries  each with its icon, label and work */
function menu(entries) {
  const items = entries.map(([name, label, work]) =>
    button(
      [icon(name), label],
      () => {
        list.hidePopover();
        return work();
      },
      "option",
    ),
  );
  const list = h("div.card.menu", { id: "chat-menu", popover: "auto" }, items);
  const attributes = { popovertarget: list.id, title: t("More"), "aria-label": t("More") };
  return [h("button.quiet", attributes, icon("more")), list];
}
