// The passages that a run's searches found, and the citations in its replies that open them.

import { revealed } from "../content.js";
import { h } from "../dom.js";
import { button, dialog, disclosure } from "../parts.js";
import { t } from "../words.js";
import { fileName } from "./files.js";

/** @import { Json } from "../api.js" */

/** @typedef {{source: string, page?: number | null, heading?: string, text: string}} Passage */

// As models write them: [1], [1, 2], [1-3], [^1], and in the brackets of Chinese.
const CITATION = /([[［【]\^?\d{1,3}(?:[-–,，、] ?\d{1,3})*[\]］】])/;
const MAX_RANGE = 10;

export class Citations {
  /** @type {Passage[]} */
  #all = [];
  /** @type {Passage[][]} Each numbers its own passages from 1. */
  #searches = [];
  #isNewTurn = false;

  beginTurn() {
    this.#isNewTurn = true;
  }

  /** @param {Json} event  a `tool_result`, which may be a search's */
  note({ structured }) {
    const found = structured?.results;
    const isPassage = (/** @type {Json} */ each) =>
      typeof each?.source === "string" && typeof each.text === "string";
    if (!(Array.isArray(found) && found.length && found.every(isPassage))) return;
    this.#searches = this.#isNewTurn ? [found] : [...this.#searches, found];
    this.#isNewTurn = false;
    this.#all.push(...found);
  }

  /**
   * What turns a reply's citations, such as [2], into buttons.
   * @param {string} reply
   * @returns {import("../markdown.js").Decorate | undefined}
   */
  decorator(reply) {
    if (!this.#all.length) return undefined;
    const [all, searches] = [[...this.#all], this.#searches];
    /** @param {string} number */
    const cite = (number) => {
      // A reply that lists its sources has numbered them itself.
      const listed = new RegExp(`^[-*\\s]*[[［【]\\^?${number}[\\]］】](.+)$`, "m").exec(
        reply,
      )?.[1];
      const passages = listed
        ? namedIn(listed, all)
        : searches.flatMap((found) => found[Number(number) - 1] ?? []);
      if (!passages.length) return null;
      const node = button(number, () => show(passages), "citation");
      return Object.assign(node, { ariaLabel: t("Source {0}", number), title: label(passages[0]) });
    };
    /** @param {string} citation */
    const buttons = (citation) => {
      const numbers = numbersIn(citation);
      const nodes = numbers.map(cite);
      return nodes.some(Boolean) ? nodes.map((node, at) => node ?? `[${numbers[at]}]`) : citation;
    };
    return (text) =>
      text.split(CITATION).flatMap((part, index) => (index % 2 ? buttons(part) : part));
  }

  /** All that this turn's searches found, for a reply that cites in its own words. */
  sources() {
    const passages = distinct(this.#isNewTurn ? [] : this.#searches.flat());
    if (!passages.length) return null;
    const options = () => passages.map((each) => button(label(each), () => show([each]), "option"));
    return disclosure("more", t("Passages found: {0}", passages.length), options);
  }
}

/** A range too long to be of sources, such as [0-255], has none. @param {string} citation */
function numbersIn(citation) {
  return [...citation.matchAll(/(\d+)(?:[-–] ?(\d+))?/g)].flatMap(([, first, last = first]) => {
    const length = Number(last) - Number(first) + 1;
    return length > MAX_RANGE ? [] : Array.from({ length }, (_, at) => `${Number(first) + at}`);
  });
}

/**
 * The passages whose file a line names, and if possible whose page and heading too.
 * @param {string} line
 * @param {Passage[]} passages
 */
function namedIn(line, passages) {
  const page = /(?:page|p\.|第) ?(\d+)/i.exec(line)?.[1];
  const ofPage = passages.filter(
    (each) => line.includes(fileName(each.source)) && (!page || each.page === Number(page)),
  );
  const ofHeading = ofPage.filter((each) => each.heading && line.includes(each.heading));
  return ofHeading.length ? ofHeading : ofPage;
}

/** @param {Passage[]} passages */
function distinct(passages) {
  return [...new Map(passages.map((each) => [`${label(each)}\n${each.text}`, each])).values()];
}

/** @param {Passage} passage */
function label({ source, page, heading }) {
  const parts = [fileName(source), page && t("page {0}", page), heading];
  return revealed(parts.filter(Boolean).join(" · "));
}

/** @param {Passage[]} candidates */
function show(candidates) {
  const passages = distinct(candidates);
  const doubt = passages.length > 1 && h("p.muted", t("The citation may mean any of these."));
  const quotes = passages.map((each) => [
    h("h3", { title: each.source }, label(each)),
    h("blockquote.passage", each.text),
  ]);
  dialog(t("Source"), h("div.stack", doubt, quotes));
}
