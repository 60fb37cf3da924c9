// The page is built from nodes, never from HTML, so nobody's text can become markup.

const SHAPES = new Set(["svg", "path", "rect", "line", "title"]);

/** @type {Record<string, string>} */
const ICONS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  approvals: "M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6zM9 12l2 2 4-4",
  servers: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01",
  runs: "M4 6h9M8 12h12M6 18h8",
  macros: "M17 3l3 3-3 3M20 6H8a4 4 0 0 0-4 4v1M7 21l-3-3 3-3M4 18h12a4 4 0 0 0 4-4v-1",
  schedules: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2",
  audit: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  accounts:
    "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1M14 10a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  admin: "M8 11a4 4 0 1 0 0 8 4 4 0 0 0 0-8M11 12l9-8M17 7l3 3",
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  pin: "M9 4h6v6l3 4H6l3-4zM12 14v7",
  prompt: "M15 4L9 20",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  attach: "M20 11l-8 8a5 5 0 0 1-7-7l8-8a3.4 3.4 0 0 1 5 5l-8 8a1.7 1.7 0 0 1-2.5-2.5l7-7",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  library: "M5 19V6a2 2 0 0 1 2-2h12v13H7a2 2 0 0 0 0 4h12M9 8h6",
  more: "M5 11.5v1M12 11.5v1M19 11.5v1",
  rename: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  rewind: "M9 5L4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l4 4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  done: "M5 12l5 5 9-10",
  settings: "M4 7h8M16 7h4M4 17h4M12 17h8M14 4v6M10 14v6",
};

/**
 * @typedef {unknown} Child A node, a text, a number or an array of them. False and null are left out.
 * @typedef {Record<string, any>} Attributes
 */

/**
 * The element that a selector such as "input.wide" makes.
 * @template {string} S
 * @typedef {S extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[S]
 *   : S extends `${infer Tag extends keyof HTMLElementTagNameMap}.${string}`
 *   ? HTMLElementTagNameMap[Tag] : HTMLElement} ElementFor
 */

/**
 * `h("a.big.red", {href, onclick}, ...children)`. False and null are left out everywhere.
 * @template {string} S
 * @param {S} selector
 * @param {Child[]} children
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(/** @type {Attributes} */ (attributes))) {
    if (!isGiven(value)) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (name === "value") Object.assign(node, { value });
    else node.setAttribute(name, value === true ? "" : value);
  }
  return /** @type {ElementFor<S>} */ (fill(node, children));
}

/**
 * Replace a node's children.
 * @template {Element} E
 * @param {E} node
 * @param {Child[]} children
 */
export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity))
    if (isGiven(child)) node.append(child instanceof Node ? child : String(child));
  return node;
}

/** @param {unknown} value */
function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}

/** @param {string} name */
export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    h("path", { d: ICONS[name] }),
  );
}

/** Only web and mail addresses become links. @param {string} address @param {Child[]} children */
export function link(address, ...children) {
  if (!/^(https?:\/\/|mailto:)/i.test(address)) return h("span", children);
  return h("a", { href: address, title: address, target: "_blank", rel: "noreferrer" }, children);
}

/** What is typed outlasts a reload of its tab. `set` says whether there was room. */
export const drafts = {
  /** @param {string} key */
  get: (key) => JSON.parse(sessionStorage.getItem(`draft ${key}`) ?? "null"),
  /** @param {string} key */
  drop: (key) => sessionStorage.removeItem(`draft ${key}`),
  /** Drop them all, unless they are this user's. @param {string} user */
  keepFor(user) {
    if (this.get("owner") === user) return;
    for (const name of Object.keys(sessionStorage))
      if (name.startsWith("draft ")) sessionStorage.removeItem(name);
    this.set("owner", user);
  },
  /** @param {string} key @param {unknown} value */
  set(key, value) {
    try {
      sessionStorage.setItem(`draft ${key}`, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  },
};
