// The frame and the router. All that a page needs to be rebuilt is in its address.

import { changed, get, me, poll } from "./api.js";
import { showRecentChats } from "./chat/list.js";
import { drafts, fill, h, icon } from "./dom.js";
import { approvals } from "./pages/approvals.js";
import { audit } from "./pages/audit.js";
import { chat } from "./pages/chat.js";
import { macros } from "./pages/macros.js";
import { runs } from "./pages/runs.js";
import { listSchedules, needsAttention, schedules } from "./pages/schedules.js";
import { servers } from "./pages/servers.js";
import { button, dialog, empty, field, iconButton, select } from "./parts.js";
import { signIn, signOut } from "./signin.js";
import { language, t } from "./words.js";

const PAGES = new Map([
  ["chat", [t("Chat"), chat]],
  ["approvals", [t("Approvals"), approvals]],
  ["servers", [t("Servers"), servers]],
  ["runs", [t("Runs"), runs]],
  ["macros", [t("Macros"), macros]],
  ["schedules", [t("Schedules"), schedules]],
  ["audit", [t("Audit"), audit]],
]);

const main = h("main", { tabindex: -1 });
const waiting = h("span.count");
const troubled = h("span.count");
const recent = h("div.recent");
let leaving = new AbortController();

async function route() {
  if (location.hash.startsWith("#token=")) return location.reload();
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [path, search] = location.hash.slice(2).split("?");
  const [name, ...rest] = path.split("/");
  const section = PAGES.has(name) ? name : "chat";
  const [title, page] = PAGES.get(section);
  document.title = `${title} · Vagus`;
  for (const each of document.querySelectorAll("nav a"))
    each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
  main.ariaBusy = "true";
  let content;
  try {
    const options = Object.fromEntries(new URLSearchParams(search));
    content = await page({ path: rest.map(decodeURIComponent), options, signal });
  } catch (error) {
    const back = rest.length > 0 && h("a.button", { href: `#/${section}` }, title);
    const ways = h("div.row", button(t("Try again"), route), back);
    content = h("div.page", empty(t("This page could not be loaded"), error.message, ways));
  }
  if (signal.aborted) return;
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  fill(main, content).ariaBusy = null;
  (document.getElementById(focused) ?? main.querySelector(".composer textarea") ?? main).focus();
  const chosen = main.querySelector(".option[aria-current]");
  chosen?.parentNode.scrollTo(0, chosen.offsetTop - chosen.parentNode.offsetTop - 60);
  changed();
}

async function refreshFrame() {
  const [inbox] = await Promise.all([get("v1/approvals"), showRecentChats(recent)]);
  fill(waiting, inbox.approvals.length + inbox.forms.length || null);
}

async function countTroubledSchedules() {
  fill(troubled, (await listSchedules()).filter(needsAttention).length || null);
}

function settings() {
  const choice = (name, options) => {
    const onchange = (event) => {
      localStorage.setItem(name, event.target.value);
      location.reload();
    };
    return select([["", t("As the browser")], ...options], localStorage.getItem(name), {
      onchange,
    });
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
    h("p.muted", [me.name, ...me.groups, `Vagus ${me.version}`].join(" · ")),
    h("div.row", button(t("Sign out"), signOut)),
  );
  dialog(t("Settings"), body);
}

function frame() {
  const counts = { approvals: waiting, schedules: troubled };
  const entry = ([name, [title]]) =>
    h("a", { href: `#/${name}` }, icon(name), h("span", title), counts[name]);
  return [
    h(
      "header.side",
      button(t("Skip to the content"), () => main.focus(), "skip"),
      h("a.brand", { href: "#/chat" }, h("img", { src: "console/logo.svg", alt: "" }), "Vagus"),
      h("nav", [...PAGES].map(entry)),
      recent,
      h(
        "div.row.account",
        h("span.clipped", me.name),
        iconButton("settings", t("Settings"), settings),
      ),
    ),
    main,
    h(
      "div.alert.wary.lost",
      { role: "status" },
      t("Vagus does not answer. Check that “vagus serve” is running."),
    ),
  ];
}

document.documentElement.lang = language;
document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
const entrance = await signIn();
fill(document.body, entrance ?? frame(), h("div.toasts", { "aria-live": "polite" }));
addEventListener("hashchange", entrance ? () => location.reload() : route);
if (!entrance) {
  drafts.keepFor(me.name);
  route();
  poll(refreshFrame, new AbortController().signal, 4000);
  if (me.admin) poll(countTroubledSchedules, new AbortController().signal, 15000);
}
