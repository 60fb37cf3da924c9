// Small parts that every page uses.

import { fill, h, icon } from "./dom.js";
import { t } from "./words.js";

const TONES = {
  good: ["done", "ok", "ready", "allow"],
  busy: ["running", "starting", "unfinished"],
  wary: ["paused", "stopped", "ask", "unknown", "timeout", "limited", "interrupted", "cancelled"],
  bad: ["failed", "error", "deny", "denied", "invalid", "not_found", "unavailable"],
};

export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";
}

export function badge(status) {
  return h(`span.badge.${toneOf(status)}`, t(status));
}

export function heading(title, ...actions) {
  return h("header.heading", h("h1", title), h("div.row", actions));
}

export function empty(title, advice, ...more) {
  return h("div.empty", h("h2", title), h("p", advice), more);
}

export function alert(message, tone = "bad", ...actions) {
  return h(`div.alert.${tone}`, { role: tone === "bad" && "alert" }, h("p", message), actions);
}

export function toast(message, tone = "bad") {
  const node = alert(
    message,
    tone,
    iconButton("close", t("Close"), () => node.remove()),
  );
  fill(document.querySelector(".toasts"), node);
  if (tone !== "bad") setTimeout(() => node.remove(), 5000);
}

/** An event handler that ignores a second press while it works, and shows its failure. */
export function action(work, failed = toast) {
  return async (event) => {
    event.preventDefault();
    const target = event.currentTarget;
    if (target.ariaBusy === "true") return;
    target.ariaBusy = "true";
    try {
      await work(event);
    } catch (error) {
      failed(error.message);
    } finally {
      target.ariaBusy = null;
    }
  };
}

export function button(label, work, style = "plain") {
  return h(`button.${style}`, { type: "button", onclick: action(work) }, label);
}

export function iconButton(name, label, work) {
  const attributes = { type: "button", title: label, "aria-label": label, onclick: action(work) };
  return h("button.quiet", attributes, icon(name));
}

export function form(work, ...children) {
  const problem = h("div.problem");
  const submit = (event) => work(event, fill(problem));
  const onsubmit = action(submit, (message) => fill(problem, alert(message)));
  const onkeydown = ({ key, ctrlKey, metaKey, currentTarget }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) currentTarget.requestSubmit();
  };
  return h("form.stack", { onsubmit, onkeydown }, children, problem);
}

export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint ? h("small", hint) : null);
}

/** `options` are pairs of a value and its label. */
export function select(options, chosen, attributes = {}) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}

export function dialog(title, ...children) {
  const close = iconButton("close", t("Close"), () => node.close());
  const attributes = { "aria-label": title, onclose: () => node.remove() };
  const node = h("dialog", attributes, h("header.heading", h("h2", title), close), children);
  document.querySelector("main").append(node);
  node.showModal();
  node.querySelector("input, textarea, select")?.focus();
  return node;
}

/** A dialog with a form, which closes once `work` has succeeded. */
export function ask(title, label, work, ...children) {
  const finish = async () => {
    await work();
    node.close();
  };
  const node = dialog(title, form(finish, children, h("div.row", h("button.primary", label))));
}

/** Its content is made when it is first opened. */
export function disclosure(selector, summary, content) {
  const node = h(`details.${selector}`, h("summary", summary));
  node.addEventListener("toggle", () => node.append(h("div.stack", content())), { once: true });
  return node;
}

/** A list that grows by `more(last)`, which gives the items after the last one. */
export async function pagedList(columns, more, row, nothing) {
  const PAGE = 50;
  const rows = h("div");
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
