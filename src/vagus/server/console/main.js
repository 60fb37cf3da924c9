// The frame and the router. All that a page needs to be rebuilt is in its address.

import { changed, get, me, poll, Refusal, UNANSWERED } from "./api.js";
import { showRecentChats } from "./chat/list.js";
import { drafts, fill, h, icon } from "./dom.js";
import { accounts } from "./pages/accounts.js";
import { admin } from "./pages/admin.js";
import { approvals } from "./pages/approvals.js";
import { audit } from "./pages/audit.js";
import { chat } from "./pages/chat.js";
import { macros } from "./pages/macros.js";
import { runs } from "./pages/runs.js";
import { listSchedules, needsAttention, schedules } from "./pages/schedules.js";
import { servers } from "./pages/servers.js";
import {
  button,
  clearToast,
  dialog,
  empty,
  field,
  iconButton,
  messageOf,
  NotFound,
  select,
} from "./parts.js";
import { signIn, signOut } from "./signin.js";
import { language, t } from "./words.js";

/**
 * @typedef {object} Visit What the address says, after the page's name.
 * @property {string[]} path
 * @property {Record<string, string>} options
 * @property {AbortSignal} signal ends when the page is left
 * @typedef {(visit: Visit) => unknown} Page gives its content, or a promise of that
 */

/** @type {[name: string, [title: string, Page]][]} */
const SECTIONS = [
  ["chat", [t("Chat"), chat]],
  ["approvals", [t("Approvals"), approvals]],
  ["servers", [t("Servers"), servers]],
  ["runs", [t("Runs"), runs]],
  ["macros", [t("Macros"), macros]],
  ["schedules", [t("Schedules"), schedules]],
  ["audit", [t("Audit"), audit]],
  ["accounts", [t("My accounts"), accounts]],
  ["admin", [t("Admin"), admin]],
];
const PAGES = new Map(SECTIONS);
const FOR_AUDITORS = ["schedules", "admin"];
const ON_TOP_OF_A_PHONE = ["accounts", "admin"]; // the bar at its foot is full

const main = h("main", { tabindex: -1 });
const waiting = h("span.count");
const troubled = h("span.count");
const recent = h("div.recent");
const toasts = h("div.toasts", { "aria-live": "polite" });
let leaving = new AbortController();

async function route() {
  if (location.hash.startsWith("#token=")) return location.reload();
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  clearToast();
  const [path, search] = location.hash.slice(2).split("?");
  const [name, ...rest] = path.split("/");
  const section = name || "chat";
  const [title, page] = PAGES.get(section) ?? [t("Not found"), noSuchPage];
  document.title = `${title} · Vagus`;
  for (const each of document.querySelectorAll("nav a, .account a"))
    each.ariaCurrent = each.getAttribute("href") === `#/${section}` ? "page" : null;
  main.ariaBusy = "true";
  let content;
  try {
    const options = Object.fromEntries(new URLSearchParams(search));
    content = await page({ path: rest.map(decodeURIComponent), options, signal });
  } catch (error) {
    const back =
      rest.length > 0 && PAGES.has(section) && h("a.button", { href: `#/${section}` }, title);
    content = h("div.page", failure(error, back));
  }
  if (signal.aborted) return;
  const focused = main.contains(document.activeElement) ? document.activeElement?.id : "";
  fill(main, content).ariaBusy = null;
  const writing = /** @type {HTMLElement | null} */ (main.querySelector(".composer textarea"));
  (document.getElementById(focused ?? "") ?? writing ?? main).focus();
  for (const chosen of main.querySelectorAll(":is(.options, .tabs) > [aria-current]"))
    chosen.scrollIntoView({ block: "nearest", inline: "center" });
  changed();
}

function noSuchPage() {
  throw new NotFound(t("There is no such page."));
}

/** @param {unknown} error @param {unknown} back */
function failure(error, back) {
  if (error instanceof URIError) return empty(t("Not found"), t("There is no such page."), back);
  if (error instanceof NotFound || (error instanceof Refusal && error.status === 404))
    return empty(t("Not found"), error.message, back);
  const ways = h("div.row", button(t("Try again"), route), back);
  return empty(t("This page could not be loaded"), messageOf(error), ways);
}

async function refreshFrame() {
  const [inbox] = await Promise.all([get("v1/approvals"), showRecentChats(recent)]);
  fill(waiting, inbox.approvals.length + inbox.forms.length || null);
}

async function countTroubledSchedules() {
  fill(troubled, (await listSchedules()).schedules.filter(needsAttention).length || null);
}

function settings() {
  /** @param {string} name @param {string[][]} options */
  const choice = (name, options) => {
    const node = select([["", t("As the browser")], ...options], localStorage.getItem(name));
    node.addEventListener("change", () => {
      localStorage.setItem(name, node.value);
      location.reload();
    });
    return node;
  };
  const body = h(
    "div.stack",
    field(
      t("Language"),
      choice("language", [
        ["en", "English"],
        ["zh-CN", "中文"],
      ]),
    ),
    field(
      t("Theme"),
      choice("theme", [
        ["light", t("Light")],
        ["dark", t("Dark")],
      ]),
    ),
    h("p.muted", [me.display || me.name, ...me.groups, `Vagus ${me.version}`].join(" · ")),
    h("div.row", button(t("Sign out"), signOut)),
  );
  dialog(t("Settings"), body);
}

function frame() {
  /** @type {Record<string, Node>} */
  const counts = { approvals: waiting, schedules: troubled };
  const offered = SECTIONS.filter(([name]) => me.auditor || !FOR_AUDITORS.includes(name));
  const entries = offered.map(([name, [title]]) => {
    const selector = ON_TOP_OF_A_PHONE.includes(name) ? "a.on-desktop" : "a";
    return h(selector, { href: `#/${name}` }, icon(name), h("span", title), counts[name]);
  });
  const onTop = offered
    .filter(([name]) => ON_TOP_OF_A_PHONE.includes(name))
    .map(([name, [title]]) =>
      h("a.on-phone", { href: `#/${name}`, "aria-label": title }, icon(name)),
    );
  return [
    h(
      "header.side",
      button(t("Skip to the content"), () => main.focus(), "skip"),
      h("a.brand", { href: "#/chat" }, h("img", { src: "console/logo.svg", alt: "" }), "Vagus"),
      h("nav", entries),
      recent,
      h(
        "div.row.account",
        h("span.clipped", me.display || me.name),
        onTop,
        iconButton("settings", t("Settings"), settings),
      ),
    ),
    h("div.stage", h("div.alert.wary.lost", { role: "status" }, UNANSWERED), toasts, main),
  ];
}

document.documentElement.lang = language;
document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
const entrance = await signIn();
fill(document.body, entrance ? [toasts, entrance] : frame());
addEventListener("hashchange", entrance ? () => location.reload() : route);
if (!entrance) {
  drafts.keepFor(me.name);
  route();
  poll(refreshFrame, new AbortController().signal, 4000);
  if (me.auditor) poll(countTroubledSchedules, new AbortController().signal, 15000);
}
