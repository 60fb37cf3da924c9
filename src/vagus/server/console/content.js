// What tools take and give: arguments, text, images, sound and files.

import { h, icon, link } from "./dom.js";
import { codeBlock } from "./markdown.js";
import { button, disclosure } from "./parts.js";
import { t } from "./words.js";

/** @import { Json } from "./api.js" */

const SHOWN_CHARACTERS = 200_000;
const UPLOAD_FOLDER = /"[^"]{0,300}\/files\/[0-9a-f]{20}\/[0-9a-f]{10}\//g;
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Cf}]|[\u{e0100}-\u{e01ef}]/gu;

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

/** With the characters that hide or reorder text spelled out. @param {string} text */
export function revealed(text) {
  return text.replace(UNSEEN, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

/** @param {Json} values */
export function brief(values) {
  const pairs = Object.entries(values ?? {}).map(
    ([name, value]) => `${name}: ${JSON.stringify(value)}`,
  );
  return revealed(pairs.join(", ").replace(UPLOAD_FOLDER, '"…/').slice(0, 200));
}

/** All of them, however long: what is approved must be what was shown. @param {Json} values */
export function argumentList(values) {
  /** @param {unknown} value */
  const json = (value) =>
    JSON.stringify(value).length > 60 ? pretty(value) : JSON.stringify(value);
  /** @param {unknown} value */
  const shown = (value) => revealed(typeof value === "string" ? value : json(value));
  /** @param {[string, unknown]} entry */
  const pair = ([name, value]) => [h("dt", revealed(name)), h("dd", shown(value))];
  const pairs = Object.entries(values ?? {});
  return pairs.length ? h("dl.pairs", pairs.map(pair)) : null;
}

/** @param {string} type @param {string} data base64 */
export function media(type, data, name = "file") {
  const src = `data:${type};base64,${data}`;
  if (/^image\/[\w.+-]+$/.test(type)) return h("img.picture", { src, alt: t("An image") });
  if (/^audio\/[\w.+-]+$/.test(type)) return h("audio", { src, controls: true });
  return download(name, () => Uint8Array.from(atob(data), (each) => each.charCodeAt(0)));
}

/**
 * A file is saved and never opened, as an opened page would share the console's origin.
 * @param {string} name
 * @param {BlobPart} content
 */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @param {string} name @param {() => BlobPart} bytes */
function download(name, bytes) {
  return h(
    "div.row",
    button([icon("file"), name], () => save(name, bytes())),
  );
}

/** @param {unknown} value */
function text(value) {
  const whole = String(value);
  if (whole.length <= SHOWN_CHARACTERS) return codeBlock(whole);
  return [codeBlock(`${whole.slice(0, SHOWN_CHARACTERS)}…`), download("result.txt", () => whole)];
}

/** @param {Json} contents */
export function resource({ uri, text: body, blob, mimeType }) {
  const name = String(uri).split("/").pop() || "file";
  return blob ? media(mimeType, blob, name) : [text(body), download(name, () => String(body))];
}

/** @param {Json} each */
export function block(each) {
  if (each.type === "text") return text(each.text);
  if (each.type === "image" || each.type === "audio") return media(each.mimeType, each.data);
  if (each.type === "resource" && each.resource) return resource(each.resource);
  if (each.type === "resource_link")
    return h("p", icon("file"), " ", link(each.uri, String(each.uri)));
  return text(pretty(each));
}

/** @param {Json} result */
export function result({ content, structured }) {
  const data = () => text(pretty(structured));
  return [content.map(block), structured ? disclosure("more", t("Structured result"), data) : null];
}
