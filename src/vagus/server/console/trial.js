// A form that calls a tool or a macro. The call is a run, so it can ask, be stopped and be undone.

import { changed, post } from "./api.js";
import { fill, h } from "./dom.js";
import { fields } from "./fields.js";
import { button, form } from "./parts.js";
import { transcript } from "./transcript.js";
import { t } from "./words.js";

/**
 * @import { Json } from "./api.js"
 * @typedef {object} Trial
 * @property {string} path of the tool or the macro in the API
 * @property {Json} schema
 * @property {string} place the page's address, which gains the run's id
 * @property {string} [runId]
 * @property {AbortSignal} signal
 * @property {(values: Json) => Promise<Node>} [rehearse] makes a dry run, and gives its outcome
 */

/** @param {Trial} trial @param {unknown[]} introduction */
export function trial({ path, schema, place, runId, signal, rehearse }, ...introduction) {
  const { nodes, read } = fields(schema, path);
  const outcome = h("div");
  const stop = button(t("Stop"), () => post(`v1/runs/${runId}/cancel`).finally(changed));
  let shown = new AbortController();
  const clear = () => {
    shown.abort();
    shown = new AbortController();
    stop.hidden = true;
  };
  /** @param {string} id */
  const show = (id) => {
    clear();
    /** @param {Json} state */
    const told = ({ running }) => {
      stop.hidden = !running;
    };
    const until = AbortSignal.any([signal, shown.signal]);
    fill(outcome, transcript(encodeURIComponent(id), until, { told, bare: true }));
  };
  const run = async () => {
    const { run_id } = await post(`${path}/runs`, { arguments: read(), attended: true });
    if (signal.aborted) return;
    runId = run_id;
    history.replaceState(null, "", `${place}?run=${run_id}`);
    show(run_id);
  };
  const dryRun = async () => {
    const result = await rehearse?.(read());
    if (signal.aborted) return;
    clear();
    history.replaceState(null, "", place);
    fill(outcome, result).scrollIntoView({ block: "nearest" });
  };
  stop.hidden = true;
  if (runId) show(runId);
  const buttons = [h("button.primary", t("Run")), rehearse && button(t("Dry run"), dryRun), stop];
  const entry = form(run, nodes, h("div.row", buttons));
  return h("div.stack", h("div.card.stack", introduction, entry), outcome);
}
