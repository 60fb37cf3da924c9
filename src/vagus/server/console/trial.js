// A form that calls a tool or a macro. The call is a run, so it can ask, be stopped and be undone.

import { changed, post } from "./api.js";
import { fill, h } from "./dom.js";
import { fields } from "./fields.js";
import { button, form } from "./parts.js";
import { transcript } from "./transcript.js";
import { t } from "./words.js";

/** `place` is the page's address, which gains the run's id. */
export function trial({ path, schema, place, runId, signal }, ...introduction) {
  const { nodes, read } = fields(schema, path);
  const outcome = h("div");
  const stop = button(t("Stop"), () => post(`v1/runs/${runId}/cancel`).finally(changed));
  let shown;
  const show = () => {
    shown?.abort();
    shown = new AbortController();
    const told = ({ running }) => (stop.hidden = !running);
    fill(
      outcome,
      transcript(encodeURIComponent(runId), AbortSignal.any([signal, shown.signal]), {
        told,
        bare: true,
      }),
    );
  };
  const run = async () => {
    runId = (await post(`${path}/runs`, { arguments: read(), attended: true })).run_id;
    history.replaceState(null, "", `${place}?run=${runId}`);
    show();
  };
  stop.hidden = true;
  if (runId) show();
  const entry = form(run, nodes, h("div.row", h("button.primary", t("Run")), stop));
  return h("div.stack", h("div.card.stack", introduction, entry), outcome);
}
