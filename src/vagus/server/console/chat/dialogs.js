// The dialogs of a conversation: rewind and undo, its changes, its context, and the memory.

import { changed, get, post } from "../api.js";
import { h } from "../dom.js";
import { ask, dialog, empty, field, toast } from "../parts.js";
import { explain, number, t } from "../words.js";
import { changeList } from "./changes.js";
import { callSection } from "./undoing.js";

/**
 * Show what would be taken back, and do it if the user agrees. With no `turn`, all calls are undone.
 * @param {string} runId
 * @param {number} [turn]
 * @param {() => void} [done]
 */
export async function takeBack(runId, turn, done = () => {}) {
  const { turns, undone, remaining, coded } = await get(`v1/runs/${runId}/undo`, { turn });
  const preview = [
    turns > 0 &&
      h("p", t("Turns that the model forgets: {0}. Your message returns, for you to edit.", turns)),
    callSection(t("Will be undone"), undone),
    callSection(
      t("Cannot be undone"),
      [...remaining].map((call, at) => explain(call, coded[at])),
    ),
    !undone.length && h("p.muted", t("No call will be undone.")),
  ];
  if (!turn && !undone.length) return dialog(t("Undo"), h("div.stack", preview));
  const go = async () => {
    await post(`v1/runs/${runId}/${turn ? "rewind" : "undo"}`, { turn, attended: true }).finally(
      changed,
    );
    done();
  };
  const title = turn ? t("Rewind") : t("Undo");
  return ask(title, title, go, preview);
}

/**
 * @param {string} runId
 * @param {import("./changes.js").Change[]} changes
 */
export function showChanges(runId, changes) {
  const nothing = empty(t("No changes"), t("No bundled tool has changed a file in this chat."));
  const list = changes.length ? h("div.stack", changeList(changes, runId)) : nothing;
  dialog(t("Changed files"), list).classList.add("wide");
}

/** @param {string} runId */
export async function showContext(runId) {
  const { parts, limit } = await get(`v1/runs/${runId}/context`);
  const names = {
    instructions: t("Instructions"),
    tools: t("Tools"),
    pinned: t("Pinned"),
    history: t("Conversation"),
  };
  const rows = Object.entries(names).map(([key, name]) =>
    h(
      "label.row.gauge",
      h("span", name),
      h("progress", { max: limit, value: parts[key] }),
      h("small", number(parts[key])),
    ),
  );
  const focus = h("input");
  const compact = async () => {
    const { compacted } = await post(`v1/runs/${runId}/compact`, { focus: focus.value }).finally(
      changed,
    );
    if (!compacted) throw new Error(t("There is too little to summarize."));
  };
  const estimate = h(
    "p.muted",
    t("Estimated tokens of the next request, of a limit of {0}.", number(limit)),
  );
  ask(
    t("Context"),
    t("Summarize"),
    compact,
    estimate,
    rows,
    field(t("What a summary must keep"), focus),
  );
}

export async function showMemory() {
  const notes = await get("v1/memory");
  const titles = { project: t("About this project"), user: t("About you") };
  const boxes = Object.entries(titles).map(([scope, title]) => {
    const box = h("textarea.notes", { maxlength: 16_000, value: notes[scope] });
    return { scope, box, shown: box.value, node: field(title, box) };
  });
  const save = async () => {
    for (const { scope, box } of boxes.filter((each) => each.box.value !== each.shown))
      await post(`v1/memory/${scope}`, { text: box.value, previous: notes[scope] }, "PUT");
    toast(t("Saved."), "good");
  };
  const advice = h(
    "p.muted",
    t("The model keeps these notes between your chats, and reads them in each."),
  );
  ask(
    t("Memory"),
    t("Save"),
    save,
    advice,
    boxes.map((each) => each.node),
  );
}
