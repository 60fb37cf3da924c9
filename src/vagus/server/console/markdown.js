// Markdown as nodes. HTML in it stays text, and an image becomes a link, so nothing is loaded.

import { h, link } from "./dom.js";
import { iconButton, toast } from "./parts.js";
import { t } from "./words.js";

const MAX_DEPTH = 12;

const FENCE = /^\s*(`{3,}|~{3,})([^`]{0,100})$/;
const HEADING = /^(#{1,6})\s(.*)/;
const RULE = /^ {0,3}([-*_])( *\1){2,80} *$/;
const ITEM = /^( {0,40})([-*+]|\d{1,9}[.)]) +/;
const QUOTE = /^ {0,3}> ?/;
const DIVIDER = /^(?=.*\|)(?=.*-)[\s|:-]+$/;

// Every span has a bounded length, so that unclosed marks cannot make a search quadratic.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,1000}?)\k<ticks>/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,100}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /(?<address>https?:\/\/[\w\-.~:/?#@!$&+,;=%]{0,2000}[\w/=#])/,
    /\*\*(?<strong>\S.{0,1000}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,1000}?)~~/,
    /(?<![\w*])\*(?<em>[^\s*][^*]{0,500})(?<!\s)\*/,
    /(?<!\w)_(?<under>[^\s_][^_]{0,500})_(?!\w)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

export function markdown(text) {
  return h("div.prose", blocks(text.split(/\r?\n/), 0));
}

export function codeBlock(text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    toast(t("Copied."), "good");
  };
  const copier = navigator.clipboard && iconButton("copy", t("Copy"), copy);
  return h("div.code", h("pre", { tabindex: 0 }, text), copier);
}

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return h("p", lines.join("\n"));
  const nodes = [];
  let at = 0;
  const take = (belongs) => {
    const from = at++;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(from, at);
  };
  const atTable = () => lines[at].includes("|") && DIVIDER.test(lines[at + 1] ?? "");
  const opens = (line) => [FENCE, HEADING, RULE, ITEM, QUOTE].some((mark) => mark.test(line));

  while (at < lines.length) {
    const line = lines[at];
    let found;
    if (!line.trim()) {
      at++;
    } else if ((found = FENCE.exec(line))) {
      nodes.push(
        codeBlock(
          take((next) => !next.trim().startsWith(found[1]))
            .slice(1)
            .join("\n"),
        ),
      );
      at++;
    } else if ((found = HEADING.exec(line))) {
      nodes.push(h(`h${Math.min(found[1].length + 1, 6)}`, inline(found[2])));
      at++;
    } else if (RULE.test(line)) {
      nodes.push(h("hr"));
      at++;
    } else if (QUOTE.test(line)) {
      const quoted = take((next) => QUOTE.test(next)).map((each) => each.replace(QUOTE, ""));
      nodes.push(h("blockquote", blocks(quoted, depth + 1)));
    } else if (ITEM.test(line)) {
      const alike = (next) => ITEM.test(next) && /^\d/.test(next) === /^ *\d/.test(line);
      nodes.push(
        list(
          take((next) => alike(next) || /^(\s|$)/.test(next)),
          depth,
        ),
      );
    } else if (atTable()) {
      nodes.push(table(take((next) => next.includes("|"))));
    } else {
      nodes.push(
        h("p", inline(take((next) => next.trim() && !opens(next) && !atTable()).join("\n"))),
      );
    }
  }
  return nodes;
}

function list(lines, depth) {
  const [, margin, marker] = ITEM.exec(lines[0]);
  const items = [];
  let indent = 0;
  for (const line of lines) {
    const found = ITEM.exec(line);
    if (found && found[1].length <= margin.length + 1) {
      indent = found[0].length;
      items.push([line.slice(indent)]);
    } else {
      items.at(-1).push(line.slice(0, indent).trimStart() + line.slice(indent));
    }
  }
  const nodes = items.map((item) => h("li", blocks(item, depth + 1)));
  return /\d/.test(marker) ? h("ol", { start: parseInt(marker) }, nodes) : h("ul", nodes);
}

function table([head, divider, ...rows]) {
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const sides = cells(divider).map((cell) => (cell.trim().endsWith("-:") ? "right" : "left"));
  const cell = (tag) => (text, index) =>
    h(tag, { style: { textAlign: sides[index] } }, inline(text.trim()));
  const body = rows.map((row) => h("tr", cells(row).map(cell("td"))));
  return h("div.scroll", h("table", h("tr", cells(head).map(cell("th"))), body));
}

function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return text;
  const nodes = [];
  let at = 0;
  for (const found of text.matchAll(INLINE)) {
    nodes.push(text.slice(at, found.index), span(found.groups, depth + 1));
    at = found.index + found[0].length;
  }
  return [nodes, text.slice(at)];
}

function span({ escaped, code, label, target, address, strong, del, em, under }, depth) {
  if (code) return h("code", code);
  if (target) return link(target, inline(label || target, depth));
  if (address) return link(address, address);
  if (strong) return h("strong", inline(strong, depth));
  if (del) return h("del", inline(del, depth));
  return escaped ?? h("em", inline(em ?? under, depth));
}
