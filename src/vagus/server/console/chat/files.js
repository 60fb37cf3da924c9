// An upload, or a file that a run made: its row, its preview and its download.

import { get, request } from "../api.js";
import { media, revealed, save } from "../content.js";
import { fill, h, icon } from "../dom.js";
import { codeBlock, markdown } from "../markdown.js";
import { alert, button, dialog, iconButton, messageOf } from "../parts.js";
import { number, t } from "../words.js";
import { cellTable } from "./tables.js";

/** @import { Json } from "../api.js" */

/** @typedef {{name: string, title?: string, size?: number, address?: string}} ChatFile */

const PICTURES = new Map([
  ["gif", "image/gif"],
  ["jpeg", "image/jpeg"],
  ["jpg", "image/jpeg"],
  ["png", "image/png"],
  ["svg", "image/svg+xml"], // in an `img`, it runs nothing and loads nothing
  ["webp", "image/webp"],
]);

/** @param {string} path */
export function fileName(path) {
  return path.split(/[\\/]/).at(-1) ?? path;
}

/** @type {(upload: {id: string, name: string, size?: number}) => ChatFile} */
export const uploaded = ({ id, name, size }) => ({ name, size, address: `v1/uploads/${id}` });

/** @type {(runId: string, change: import("./changes.js").Change) => ChatFile} */
export const output = (runId, { path, output: id, size }) => ({
  name: fileName(path),
  title: path,
  size,
  address: id && `v1/runs/${runId}/outputs/${id}`,
});

/**
 * @param {ChatFile} file
 * @param {string} [fact]
 * @param {...Json} actions
 */
export function fileRow(file, fact, ...actions) {
  const label = [icon("file"), h("span.clipped", { title: file.title }, revealed(file.name))];
  const facts = [fact, file.size !== undefined && sizeOf(file.size)].filter(Boolean).join(" · ");
  return h(
    "div.row.file",
    file.address ? button(label, () => view(file), "name") : h("span.name", label),
    h("small", facts),
    actions,
    file.address && iconButton("download", t("Download {0}", file.name), () => download(file)),
  );
}

/**
 * The file as a picture, if it is one.
 * @param {ChatFile} file
 */
export function picture({ name, address }) {
  const type = PICTURES.get(name.split(".").at(-1)?.toLowerCase() ?? "");
  if (!type || !address) return null;
  const node = h("div");
  const reader = new FileReader();
  reader.onload = () => fill(node, h("img.picture", { src: reader.result, alt: name }));
  bytes(address).then(
    (blob) => reader.readAsDataURL(new Blob([blob], { type })),
    (error) => fill(node, h("small", error.message)),
  );
  return node;
}

/** @param {ChatFile} file */
export async function view(file) {
  const body = h("div.stack", picture(file) ?? h("div.working"));
  const saving = button([icon("download"), t("Download")], () => download(file));
  const node = dialog(revealed(file.name), h("div.stack", h("div.row", saving), body));
  node.classList.add("wide");
  if (!body.querySelector(".working")) return;
  try {
    fill(body, preview(await get(`${file.address}/preview`, { name: file.name })));
  } catch (error) {
    fill(body, alert(messageOf(error), "wary"));
  }
}

/** @param {{pages: string[], tables: {name: string, rows: string[][]}[], markdown: string, text: string, partial: boolean}} found */
function preview(found) {
  return [
    found.pages.map((data) => h("div.sheet", media("image/png", data))),
    found.tables.map(({ name, rows }) => [name && h("h3", name), cellTable(rows)]),
    found.markdown && markdown(found.markdown),
    found.text && codeBlock(found.text),
    found.partial && h("p.muted.small", t("This is how it begins. The download has all of it.")),
  ];
}

/** @param {string} address */
async function bytes(address) {
  return (await request(address, {})).blob();
}

/** @param {ChatFile} file */
async function download({ name, address = "" }) {
  save(name, await bytes(address));
}

/** @param {number} size */
function sizeOf(size) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${number(size / 1000)} kB` : `${number(size / 1e6)} MB`;
}
