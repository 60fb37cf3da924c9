// One's chats, by last activity: the newest in the frame, and all of them on a page.

import { changed, get, post } from "../api.js";
import { drafts, fill, h, icon } from "../dom.js";
import {
  alert,
  ask,
  badge,
  confirm,
  empty,
  field,
  heading,
  iconButton,
  pagedList,
  toneOf,
} from "../parts.js";
import { moment, t } from "../words.js";

/** @import { Json } from "../api.js" */

const RECENT = 20;
const TYPING_MS = 200;

/** @param {{title: string}} run */
export function titleOf({ title }) {
  return title.trim().split("\n")[0] || t("Chat");
}

/** @param {HTMLElement} node */
export async function showRecentChats(node) {
  /** @type {{runs: Json[]}} */
  const { runs } = await get("v1/chats", { limit: RECENT });
  const shown = JSON.stringify([
    location.hash,
    runs.map((run) => [run.run_id, run.standing, run.title]),
  ]);
  if (node.dataset.shown === shown) return;
  node.dataset.shown = shown;
  const entries = runs.map((run) => {
    const href = `#/chat/${run.run_id}`;
    const mark =
      run.standing !== "done" && h(`span.dot.${toneOf(run.standing)}`, { title: t(run.standing) });
    return h(
      "a",
      { href, "aria-current": location.hash === href && "page" },
      h("span.clipped", titleOf(run)),
      mark,
    );
  });
  const search = h("a", { href: "#/chat/all" }, icon("search"), t("Search chats"));
  fill(node, runs.length > 0 && [h("h2", t("Recent")), search], entries);
}

/** @param {string} words  to search for at first */
export async function chatList(words) {
  const results = h("div");
  const input = h("input.search", {
    type: "search",
    id: "chat-search",
    value: words,
    maxlength: 200,
    placeholder: t("Search titles and messages"),
    "aria-label": t("Search chats"),
  });
  /** @param {Json} run */
  const row = (run) =>
    h(
      "div.row.listed",
      h(
        "a",
        { href: `#/chat/${run.run_id}` },
        h("span.clipped", titleOf(run)),
        run.standing !== "done" && badge(run.standing),
        h("small", moment(run.updated)),
      ),
      iconButton("rename", t("Rename {0}", titleOf(run)), () => renameChat(run, refresh)),
      iconButton("trash", t("Delete {0}", titleOf(run)), () => deleteChat(run, refresh)),
    );
  const refresh = async () => {
    const search = input.value;
    /** @param {Json} last */
    const more = async (last) => (await get("v1/chats", { search, before: last?.run_id })).runs;
    const nothing = search
      ? empty(t("No chat has these words"), t("Try fewer of them."))
      : empty(t("No chats yet"), t("Your conversations will be listed here."));
    const list = await pagedList([], more, row, nothing).catch((error) => alert(error.message));
    if (search === input.value) fill(results, list);
  };
  let timer = 0;
  input.addEventListener("input", () => {
    history.replaceState(null, "", `#/chat/all?${new URLSearchParams({ search: input.value })}`);
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_MS);
  });
  await refresh();
  const fresh = h("a.button", { href: "#/chat" }, icon("plus"), t("New chat"));
  return h("div.page.narrow.chats", heading(t("Chats"), fresh), input, results);
}

/**
 * @param {Json} run
 * @param {() => unknown} done
 */
export function renameChat(run, done) {
  const title = h("input", {
    required: true,
    maxlength: 200,
    pattern: ".*\\S.*",
    value: titleOf(run),
  });
  const rename = async () => {
    await post(`v1/runs/${run.run_id}/title`, { title: title.value }, "PUT").finally(changed);
    run.title = title.value;
    await done();
  };
  ask(t("Rename the chat"), t("Save"), rename, field(t("Title"), title));
  title.select();
}

/**
 * @param {Json} run
 * @param {() => unknown} done
 */
export function deleteChat(run, done) {
  const remove = async () => {
    await post(`v1/runs/${run.run_id}`, {}, "DELETE");
    drafts.drop(`chat ${run.run_id}`);
    await done();
    changed();
  };
  const warning = t(
    "“{0}” and its downloads are deleted for good. What its calls did stays, and can no longer be undone.",
    titleOf(run),
  );
  confirm(t("Delete the chat"), t("Delete"), warning, remove);
}
