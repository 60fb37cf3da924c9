// Small parts that every page uses.

import { UNANSWERED } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { t } from "./words.js";

/**
 * @import { Attributes, Child } from "./dom.js"
 * @typedef {(event: any) => unknown} Work What a button or a form does. It may be async, and throw.
 */

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["done", "ok", "ready", "allow", "linked", "replaced"],
  busy: ["running", "starting", "unfinished"],
  wary: [
    "paused",
    "stopped",
    "ask",
    "unknown",
    "timeout",
    "limited",
    "interrupted",
    "cancelled",
    "partly undone",
    "in doubt",
    "unexplained",
    "expired",
  ],
  bad: [
    "failed",
    "error",
    "deny",
    "denied",
    "invalid",
    "not_found",
    "unavailable",
    "not undone",
    "used up",
  ],
};

/** @param {string} status */
export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";
}

/** @param {string} status */
export function badge(status) {
  return h(`span.badge.${toneOf(status)}`, t(status));
}

/** @param {Child} title @param {Child[]} actions */
export function heading(title, ...actions) {
  return h("header.heading", h("h1", title), h("div.row", actions));
}

/** @param {Child} title @param {Child} advice @param {Child[]} more */
export function empty(title, advice, ...more) {
  return h("div.empty", h("h2", title), sentence(advice), more);
}

/** @param {Child} message @param {string} tone @param {Child[]} actions */
export function alert(message, tone = "bad", ...actions) {
  return h(`div.alert.${tone}`, { role: tone === "bad" && "alert" }, sentence(message), actions);
}

/** The frame hides its own notice while the page has an "unanswered". @param {Child} text */
function sentence(text) {
  return h(text === UNANSWERED ? "p.unanswered" : "p", text);
}

/**
 * Good news floats over the page for a moment. The rest stays until it is closed or the page is
 * left, and so has a place of its own: above the page, or in the dialog that is open.
 * @param {string} message
 */
export function toast(message, tone = "bad") {
  clearToast();
  const isPassing = tone === "good";
  const node = alert(message, tone, !isPassing && iconButton("close", t("Close"), clearToast));
  node.classList.add(isPassing ? "passing" : "lasting");
  const inDialog = [...document.querySelectorAll("dialog[open] > header")].at(-1);
  if (inDialog) inDialog.after(node);
  else document.querySelector(".toasts")?.append(node);
  if (isPassing) setTimeout(() => node.remove(), 4000);
}

export function clearToast() {
  document.querySelector(".alert:is(.passing, .lasting)")?.remove();
}

/** What an address names does not exist. */
export class NotFound extends Error {}

/** @param {Child} label @param {Child} value */
export function tile(label, value) {
  return h("div.card.figure", h("small", label), h("strong", value));
}

/** The items of a typed list. @param {string} text */
export function words(text, separator = /[\s,，、;；]/) {
  return text
    .split(separator)
    .map((each) => each.trim())
    .filter(Boolean);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** The second half of a double click may land on a button that the first has moved there. */
function isSecondClick(/** @type {Event} */ event) {
  return event instanceof MouseEvent && event.detail > 1;
}

/**
 * An event handler that ignores a second press while it works, and shows its failure.
 * @param {Work} work
 * @param {(message: string) => unknown} failed
 * @returns {(event: Event) => Promise<void>}
 */
export function action(work, failed = toast) {
  return async (event) => {
    event.preventDefault();
    const target = /** @type {Element} */ (event.currentTarget);
    if (target.ariaBusy === "true" || isSecondClick(event)) return;
    target.ariaBusy = "true";
    try {
      await work(event);
    } catch (error) {
      failed(messageOf(error));
    } finally {
      target.ariaBusy = null;
    }
  };
}

/** @param {Child} label @param {Work} work */
export function button(label, work, style = "plain") {
  return h(`button.${style}`, { type: "button", onclick: action(work) }, label);
}

/** @param {string} name @param {string} label @param {Work} work */
export function iconButton(name, label, work) {
  const attributes = { type: "button", title: label, "aria-label": label, onclick: action(work) };
  return h("button.quiet", attributes, icon(name));
}

/** @param {Work} work @param {Child[]} children */
export function form(work, ...children) {
  const problem = h("div.problem");
  /** @param {Event} event */
  const submit = (event) => {
    fill(problem);
    return work(event);
  };
  const onsubmit = action(submit, (message) => fill(problem, alert(message)));
  const node = h("form.stack", { onsubmit }, children, problem);
  node.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) node.requestSubmit();
  });
  node.addEventListener("click", (event) => {
    const isButton = event.target instanceof Element && event.target.closest("button");
    if (isButton && isSecondClick(event)) event.preventDefault();
  });
  return node;
}

/** @param {Child} label @param {Child} control @param {Child} [hint] */
export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint ? h("small", hint) : null);
}

/**
 * `options` are pairs of a value and its label.
 * @param {string[][]} options
 * @param {string | null} [chosen]
 * @param {Attributes} attributes
 */
export function select(options, chosen, attributes = {}) {
  /** @param {string[]} pair */
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}

/** @param {string} title @param {Child[]} children @returns {HTMLDialogElement} */
export function dialog(title, ...children) {
  const close = iconButton("close", t("Close"), () => node.close());
  const attributes = { "aria-label": title, onclose: () => node.remove() };
  const node = h("dialog", attributes, h("header.heading", h("h2", title), close), children);
  document.querySelector("main")?.append(node);
  node.showModal();
  /** @type {HTMLElement | null} */ (node.querySelector("input, textarea, select"))?.focus();
  return node;
}

/**
 * A dialog with a form, which closes once `work` has succeeded.
 * @param {string} title
 * @param {string} label
 * @param {(close: () => void) => unknown} work closes it first, if it opens another dialog
 * @param {Child[]} children
 */
export function ask(title, label, work, ...children) {
  const finish = async () => {
    await work(() => node.close());
    node.close();
  };
  const node = dialog(title, form(finish, children, h("div.row", h("button.primary", label))));
}

/**
 * Ask before something that cannot be taken back.
 * @param {string} title
 * @param {string} label
 * @param {string} consequence
 * @param {() => unknown} work
 */
export function confirm(title, label, consequence, work) {
  ask(title, label, work, h("p", consequence));
}

/**
 * Its content is made when it is first opened.
 * @param {string} selector
 * @param {Child} summary
 * @param {() => Child} content
 */
export function disclosure(selector, summary, content) {
  const node = h(`details.${selector}`, h("summary", summary));
  node.addEventListener("toggle", () => node.append(h("div.stack", content())), { once: true });
  return node;
}

/**
 * A list that grows by `more(last)`, which gives the items after the last one.
 * @template Item
 * @param {string[]} columns
 * @param {(last?: Item) => Promise<Item[]>} more
 * @param {(item: Item) => Node} row
 * @param {Node} nothing
 */
export async function pagedList(columns, more, row, nothing) {
  const PAGE = 50;
  const rows = h("div");
  /** @type {Item | undefined} */
  let last;
  const grow = async () => {
    const items = await more(last);
    last = items.at(-1) ?? last;
    rows.append(...items.map(row));
    older.hidden = items.length < PAGE;
  };
  const older = button(t("Show older"), grow);
  await grow();
  if (!last) return nothing;
  const head = h(
    "div.line.head",
    { "aria-hidden": "true" },
    columns.map((name) => h("span", name)),
  );
  return h("div.stack", h("div.card.lines", head, rows), h("div.row", older));
}
