// What a call does to files, as its tool reports it.

import { revealed } from "../content.js";
import { h, link } from "../dom.js";
import { button, disclosure } from "../parts.js";
import { t } from "../words.js";
import { fileRow, output, picture, view } from "./files.js";

/** @typedef {{path: string, action: string, diff?: string[], output?: string, size?: number}} Change */

const OPEN_LINES = 14; // a longer diff begins folded
const SHOWN_FILES = 20;
/** @type {Record<string, string>} */
const TONES = { "+": "good", "-": "bad", "@": "busy" };

/** @param {string[]} lines */
export function diffBlock(lines) {
  const shown = lines.map((text) => h(`div.${TONES[text[0]] ?? "same"}`, revealed(text)));
  return h("pre.diff", { tabindex: 0 }, shown);
}

/** @param {Change} change */
function diffBody({ diff = [] }) {
  return diff[0]?.startsWith("--- ") ? diff.slice(2) : diff;
}

/**
 * Whether its diff leaves nothing out.
 * @param {Change} change
 */
export function isWhole(change) {
  const isCut = /^\[More changes|\[and \d+ more characters\]$/;
  return diffBody(change).length > 0 && !diffBody(change).some((line) => isCut.test(line));
}

/**
 * What a call would do, for whoever approves it: whole paths, and nothing folded.
 * @param {Change[]} changes
 */
export function proposedChanges(changes) {
  /** @type {Record<string, [string, string]>} */
  const verbs = {
    create: ["good", t("Creates")],
    replace: ["wary", t("Replaces")],
    delete: ["bad", t("Deletes")],
  };
  return changes.map((change) => {
    const [tone, verb] = verbs[change.action];
    const head = h("div.row", h(`span.badge.${tone}`, verb), h("code", revealed(change.path)));
    return h("div.change", head, diffBody(change).length > 0 && diffBlock(diffBody(change)));
  });
}

/**
 * Makes a reply's links. One to a file that the run has made opens that file.
 * @param {Change[]} changes
 * @param {string} runId
 * @returns {import("../markdown.js").Link}
 */
export function linksTo(changes, runId) {
  return (address, label) => {
    // A query's decoder, unlike decodeURIComponent, takes a stray "%".
    const decoded = new URLSearchParams(`=${address.replace(/[+&]/g, encodeURIComponent)}`).get("");
    const ending = `/${decoded?.replace(/^(sandbox:)?\.?\/*/, "")}`;
    const made = changes.findLast(({ path }) => `/${path.replaceAll("\\", "/")}`.endsWith(ending));
    if (!made?.output) return link(address, label);
    return button(label, () => view(output(runId, made)), "made");
  };
}

/**
 * What a call has done. Each file that was kept can be seen and downloaded.
 * @param {Change[]} changes
 * @param {string} runId
 */
export function changeList(changes, runId, { pictures = true } = {}) {
  /** @type {Record<string, string>} */
  const verbs = { create: t("created"), replace: t("replaced"), delete: t("deleted") };
  /** @param {Change} change */
  const row = (change) => {
    const [file, lines] = [output(runId, change), diffBody(change)];
    const count = (/** @type {string} */ sign) => lines.filter((line) => line[0] === sign).length;
    const diff = disclosure("more", `+${count("+")} −${count("-")}`, () => diffBlock(lines));
    diff.open = change.action === "replace" && lines.length <= OPEN_LINES;
    const head = fileRow(file, verbs[change.action]);
    return h("div.change", pictures && picture(file), head, lines.length > 0 && diff);
  };
  const rest = changes.slice(SHOWN_FILES);
  const more = disclosure("more", t("{0} more files", rest.length), () => rest.map(row));
  return [changes.slice(0, SHOWN_FILES).map(row), rest.length > 0 && more];
}
