// Uploading a file, and the list of one's uploads.

import { changed, get, post, query, request } from "../api.js";
import { fill, h } from "../dom.js";
import { button, dialog, empty, iconButton } from "../parts.js";
import { transcript } from "../transcript.js";
import { moment, t } from "../words.js";
import { fileRow, uploaded } from "./files.js";

/** @import { Json } from "../api.js" */

const MAX_UPLOAD_MIB = 100;
const MAX_PICTURE_BYTES = 3_750_000; // the least that providers take
const PICTURE_PIXELS = 2400; // of a shrunken picture's longer side

/**
 * @param {File} given
 * @returns {Promise<import("./draft.js").DraftUpload>}
 */
export async function upload(given) {
  const file = await shrunken(given).catch(() => given);
  if (file.size > MAX_UPLOAD_MIB * 2 ** 20)
    throw new Error(t("“{0}” is larger than {1} MiB.", file.name, MAX_UPLOAD_MIB));
  const address = `v1/uploads?${query({ name: file.name })}`;
  return (await request(address, { method: "PUT", body: file })).json();
}

/** A photo that is too large for any model, as a smaller one. @param {File} file */
async function shrunken(file) {
  if (file.size <= MAX_PICTURE_BYTES || !/^image\/(jpeg|png|webp)$/.test(file.type)) return file;
  const picture = await createImageBitmap(file);
  const scale = Math.min(1, PICTURE_PIXELS / Math.max(picture.width, picture.height));
  const canvas = new OffscreenCanvas(picture.width * scale, picture.height * scale);
  const context = canvas.getContext("2d");
  if (!context) return file;
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  const smaller = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 });
  return new File([smaller], file.name.replace(/(\.\w+)?$/, ".small.jpg"));
}

/** @param {(file: import("./draft.js").DraftUpload) => void} attach */
export async function showUploads(attach) {
  const closed = new AbortController();
  const list = h("div.stack");
  /** @type {(file: Json, canIndex: boolean) => HTMLElement} */
  const row = (file, canIndex) => {
    const path = `v1/uploads/${file.id}`;
    const below = h("div.stack");
    const use = () => {
      attach(file);
      node.close();
    };
    const index = async () => {
      const { run_id } = await post(`${path}/index`, { attended: true }).finally(changed);
      fill(below, transcript(run_id, closed.signal, { bare: true }));
    };
    const remove = () => post(path, {}, "DELETE").then(refresh);
    const confirm = () =>
      fill(
        below,
        h(
          "div.row",
          h("span", t("Delete it, with what was saved beside it?")),
          button(t("Delete"), remove, "danger"),
        ),
      );
    const actions = [
      canIndex && iconButton("library", t("Add {0} to the knowledge index", file.name), index),
      iconButton("attach", t("Attach {0}", file.name), use),
      iconButton("trash", t("Delete {0}", file.name), confirm),
    ];
    return h("div.change", fileRow(uploaded(file), moment(file.created), actions), below);
  };
  const refresh = async () => {
    const { uploads, can_index } = await get("v1/uploads");
    const advice = can_index
      ? t(
          "Only you can open these. Add one to the knowledge index, and any of your chats can search it.",
        )
      : t("Only you can open these. To search them in any chat, add the knowledge server.");
    const rows = [...uploads].map((each) => row(each, can_index));
    fill(list, rows.length ? [h("p.muted", advice), rows] : empty(t("No files yet"), advice));
  };
  /** @param {File[]} files */
  const add = (files) => Promise.all(files.map(upload)).finally(refresh);
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const adder = button(t("Upload a file"), async () => {
    picker.value = "";
    picker.click();
    await new Promise((done) => Object.assign(picker, { onchange: done, oncancel: done }));
    await add([...(picker.files ?? [])]);
  });
  await refresh();
  const node = dialog(t("Your files"), h("div.stack", list, h("div.row", adder, picker)));
  node.addEventListener("close", () => closed.abort());
}
