// Limits on calls.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { ask, empty, field } from "../../parts.js";
import { live, table } from "../../tables.js";
import { t } from "../../words.js";
import {
  actions,
  confirmRemoval,
  introduction,
  newId,
  save,
  whoCell,
  whoField,
} from "./settings.js";

/**
 * @import { Json } from "../../api.js"
 * @import { Visit } from "../../main.js"
 */

/** @param {string} id @param {Json} limit */
function edit(id = newId(), limit = {}) {
  const tool = h("input.mono", { required: true, value: limit.tool ?? "*" });
  const who = whoField(limit.who);
  const rate = h("input.mono", { value: limit.rate, placeholder: "60/minute; 1000/day" });
  const concurrent = h("input", { type: "number", min: 1, value: limit.concurrent });
  const put = () => {
    if (!rate.value.trim() && !concurrent.value)
      throw new Error(t("Give a rate, or a number at once."));
    return save("limits", id, {
      tool: tool.value.trim(),
      who: who.read(),
      rate: rate.value.trim() || undefined,
      concurrent: concurrent.valueAsNumber || undefined,
    });
  };
  ask(
    t("Limit"),
    t("Save"),
    put,
    h("div.pair", field(t("Tools"), tool, t("* stands for any text.")), who.shown),
    h("div.pair", field(t("Rate"), rate), field(t("Calls at once"), concurrent)),
  );
}

/** @param {Json} setting */
function row({ id, source, limit }) {
  const tool = limit.tool ?? "*";
  return [
    h("code", tool),
    whoCell(limit.who),
    limit.rate,
    limit.concurrent,
    actions(
      source,
      () => edit(id, limit),
      () => confirmRemoval("limits", id, tool),
    ),
  ];
}

/** @param {Visit} visit */
export async function limits({ signal }) {
  const columns = [t("Tools"), t("Who"), t("Rate"), `>${t("Calls at once")}`, ""];
  const list = await live(
    signal,
    () => get("v1/admin/limits"),
    ({ limits: all }) =>
      all.length
        ? table(columns, all.map(row))
        : empty(t("No limits"), t("A limit keeps one caller from using up a server.")),
  );
  const about = t("How often each caller may call some tools. A call over a limit is refused.");
  return [introduction(about, t("Add a limit"), () => edit()), list];
}
