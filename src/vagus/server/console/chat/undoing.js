// What an undo or a rewind would take back, or has taken back.

import { revealed } from "../content.js";
import { h } from "../dom.js";
import { explain, t } from "../words.js";

/**
 * Each call is its tool and its arguments, with the files that it changed on further lines.
 * @param {string} title
 * @param {string[]} calls
 */
export function callSection(title, calls) {
  /** @param {string} line */
  const file = (line) => {
    const [, verb, path] = /^\s*(restore|delete) (.+)/.exec(line) ?? [];
    if (!verb) return h("div.small", revealed(line.trim()));
    const label = verb === "delete" ? t("Deletes") : t("Restores");
    return h("div.row", h("span.badge.wary", label), h("code", revealed(path)));
  };
  /** @param {string} call */
  const item = (call) => {
    const [first, ...files] = call.split("\n");
    const [tool, ...rest] = revealed(first).split(" ");
    const head = h(
      files.length ? "div.clipped" : "div",
      h("code", tool),
      " ",
      h("small", rest.join(" ")),
    );
    return h("li", head, files.map(file));
  };
  return calls.length > 0 && [h("h3", title), h("ul.taken", calls.map(item))];
}

/** @param {{answer: string, coded?: import("../words.js").Coded}} ending  of an undo */
export function undoReport({ answer, coded }) {
  // In any language, each of its lists is a title and then indented lines.
  const lists = explain(answer, coded).match(/(?:^ .*\n?)+/gm) ?? [];
  /** @param {string} title @param {number} position */
  const under = (title, position) => {
    const lines = (new RegExp(`^${title}:$`, "m").test(answer) && lists.at(position)) || "";
    return lines
      .split(/^ {2}(?=\S)/m)
      .filter(Boolean)
      .map((call) => call.trimEnd());
  };
  const [undone, remaining] = [under("Undone", 0), under("Could not be undone", -1)];
  return h(
    "div.card.stack.undone",
    undone.length ? callSection(t("Undone"), undone) : h("p.muted", t("No call was undone.")),
    callSection(t("Could not be undone"), remaining),
  );
}
