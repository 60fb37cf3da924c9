// Tables, and the parts that keep a page up to date.

import { poll } from "./api.js";
import { fill, h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * On a phone each row becomes a card, whose cells name their columns.
 * @param {string[]} columns A name that begins with ">" is of numbers. "" is of buttons.
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const names = columns.map((name) => name.replace(/^>/, ""));
  const style = columns.map((name) => (name ? (name[0] === ">" ? ".number" : "") : ".actions"));
  const head = names.map((name, at) => h(`${name ? "th" : "td"}${style[at]}`, name));
  /** @param {Child[]} cells */
  const row = (cells) =>
    h(
      "tr",
      cells.map((cell, at) => h(`td${style[at]}`, { "data-column": names[at] }, cell)),
    );
  return h("div.card.flush", h("table.grid", h("thead", h("tr", head)), h("tbody", rows.map(row))));
}

/**
 * A node that shows what `load` gives, and is drawn again whenever that differs.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child} draw
 */
export async function live(signal, load, draw, milliseconds = 3000) {
  const node = h("div.stack");
  let shown = "";
  const refresh = async () => {
    const data = await load();
    if (shown === JSON.stringify(data)) return;
    shown = JSON.stringify(data);
    keepingFocus(node, () => fill(node, draw(data)));
  };
  await refresh();
  poll(refresh, signal, milliseconds);
  return node;
}

/**
 * Change a node's content, and give the keyboard's focus to what has taken the place of its holder.
 * @param {Element} node
 * @param {() => unknown} change
 */
function keepingFocus(node, change) {
  const controls = () => [
    .../** @type {NodeListOf<HTMLElement>} */ (node.querySelectorAll("a, button")),
  ];
  const index = controls().indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const holder = controls()[index];
  change();
  if (!holder || holder.isConnected) return;
  const address = holder.getAttribute("href");
  const same = address && controls().find((each) => each.getAttribute("href") === address);
  (same || controls()[index])?.focus({ preventScroll: true });
}
