// Markdown as nodes. Vagus parses it, and only the elements named here are built from its tree.

import { request } from "./api.js";
import { fill, h, link } from "./dom.js";
import { iconButton, toast } from "./parts.js";
import { t } from "./words.js";

/**
 * @typedef {{tag: string, children?: Tree, href?: string, start?: number, align?: string,
 *   line?: number}} Element
 * @typedef {(Element | string)[]} Tree
 * @typedef {(text: string) => (Node | string)[]} Decorate  Turns a run of text into nodes.
 * @typedef {(address: string, label: import("./dom.js").Child) => HTMLElement} Link
 */

const MAX_CHARACTERS = 400_000; // of one request
const MAX_TEXTS = 1000;
const PLAIN_TAGS = new Set("p em strong s code ul li blockquote hr thead tbody tr".split(" "));
const ADDRESS = /(https?:\/\/[\w\-.~:/?#@!$&+,;=%]{0,2000}[\w/=#])/;
const LINE_END = /\r\n?|\n/;

/** @type {{text: string, resolve: (tree: Tree) => void}[]} */
const unparsed = [];

/**
 * Its node comes at once, and is filled when the text has been parsed.
 * @param {string} text
 * @param {Decorate} [decorate]
 */
export function markdown(text, decorate) {
  const prose = new Prose();
  prose.finish(text, decorate);
  return prose.node;
}

/** Markdown that may still grow. Only its last blocks are parsed and built again. */
export class Prose {
  node = h("div.prose");
  text = "";
  #settledLines = 0; // no later text can change their blocks
  /** @type {ChildNode[]} */
  #unsettled = [];
  #shown = 0;
  #isBusy = false;
  #isFinished = false;

  /** @param {string} delta */
  async append(delta) {
    this.text += delta;
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (this.#shown < this.text.length) {
      await new Promise(requestAnimationFrame);
      if (this.#isFinished) return;
      this.#shown = this.text.length;
      const tree = await parse(this.text.split(LINE_END).slice(this.#settledLines).join("\n"));
      if (this.#isFinished) return;
      for (const node of this.#unsettled) node.remove();
      this.#unsettled = tree.map((block) => this.node.appendChild(element(block))).slice(-2);
      // The last block can still turn out to be a part of the one before it.
      this.#settledLines += /** @type {Element | undefined} */ (tree.at(-2))?.line ?? 0;
    }
    this.#isBusy = false;
  }

  /**
   * @param {string} text
   * @param {Decorate} [decorate]
   * @param {Link} [linkTo]
   */
  async finish(text, decorate, linkTo) {
    this.#isFinished = true;
    this.text = text;
    const blocks = (await parse(text)).map((block) => element(block, decorate, linkTo));
    if (text === this.text) fill(this.node, blocks);
  }
}

/** @param {string} text */
export function codeBlock(text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    toast(t("Copied."), "good");
  };
  const copier = navigator.clipboard && iconButton("copy", t("Copy"), copy);
  return h("div.code", h("pre", { tabindex: 0 }, text), copier);
}

/**
 * Texts that are asked for together go in one request. One that cannot be parsed stays plain.
 * @param {string} text
 * @returns {Promise<Tree>}
 */
function parse(text) {
  if (text.length > MAX_CHARACTERS) return Promise.resolve(plain(text));
  if (!unparsed.length) queueMicrotask(parseAll);
  return new Promise((resolve) => unparsed.push({ text, resolve }));
}

function parseAll() {
  while (unparsed.length) {
    let room = MAX_CHARACTERS;
    const over = unparsed.findIndex(({ text }, index) => {
      room -= text.length;
      return room < 0 || index === MAX_TEXTS;
    });
    parseBatch(unparsed.splice(0, over < 0 ? unparsed.length : over));
  }
}

/** @param {typeof unparsed} batch */
async function parseBatch(batch) {
  const body = JSON.stringify({ texts: batch.map(({ text }) => text.toWellFormed()) });
  const { trees } = await request("v1/markdown", { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ trees: batch.map(({ text }) => plain(text)) }));
  for (const [index, { resolve }] of batch.entries()) resolve(trees[index]);
}

/** @type {(text: string) => Tree} */
const plain = (text) => [{ tag: "p", children: [text] }];

/**
 * @param {Element | string} given
 * @param {Decorate} [decorate]
 * @param {Link} [linkTo]
 * @returns {HTMLElement}
 */
function element(given, decorate = (text) => [text], linkTo = link) {
  const { tag, children = [], href = "", start, align } = /** @type {Element} */ (given);
  if (tag === "pre") return codeBlock(children.join(""));
  const isLiteral = tag === "code" || tag === "a";
  const nodes = children.map((child) => {
    if (typeof child !== "string") return element(child, decorate, linkTo);
    if (isLiteral) return child;
    return child
      .split(ADDRESS)
      .map((part, index) => (index % 2 ? link(part, part) : decorate(part)));
  });
  if (tag === "a") return linkTo(href, nodes);
  if (tag === "ol") return h("ol", { start }, nodes);
  if (tag === "table") return h("div.scroll", { tabindex: 0 }, h("table", nodes));
  if (tag === "th" || tag === "td") return h(tag, { style: { textAlign: align ?? "" } }, nodes);
  if (/^h[1-6]$/.test(tag)) return h(`h${Math.min(Number(tag[1]) + 1, 6)}`, nodes);
  return h(PLAIN_TAGS.has(tag) ? tag : "span", nodes);
}
