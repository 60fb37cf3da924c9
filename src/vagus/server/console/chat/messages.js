// What the user said, with the files that went with it.

import { media } from "../content.js";
import { h, icon } from "../dom.js";
import { codeBlock } from "../markdown.js";
import { disclosure } from "../parts.js";
import { fileName, fileRow, uploaded } from "./files.js";

/** @import { Json } from "../api.js" */

// Release 0.1.0 wrote an uploaded text into the message.
const INLINE_FILE = /\n\n<file name="([^"\n]*)">\n(.*?)\n<\/file>/gs;

/**
 * The uploads of a message, as a draft holds them.
 * @param {Json} message
 * @returns {{id: string, name: string}[]}
 */
export function uploadsOf({ attachments = [], documents = [] }) {
  return [...attachments, ...documents]
    .filter((each) => each.upload)
    .map((each) => ({ id: each.upload, name: fileName(each.path) }));
}

/**
 * @param {Json} message
 * @param {string} [note]
 */
export function said(message, note) {
  const inline = [...message.text.matchAll(INLINE_FILE)].map(([, name, text]) => ({ name, text }));
  const texts = [...inline, ...(message.documents ?? [])]
    .filter((each) => !each.upload)
    .map(({ name, text }) => disclosure("more", [icon("file"), name], () => codeBlock(text)));
  const shown = [...message.attachments]
    .filter((each) => !each.upload || /^(image|audio)\//.test(each.media_type))
    .map((each) => media(each.media_type, each.data, each.media_type.replace("/", ".")));
  return h(
    "div.said",
    h("p", message.text.replace(INLINE_FILE, "")),
    texts,
    shown,
    uploadsOf(message).map((each) => fileRow(uploaded(each))),
    note && h("small", note),
  );
}
