// The saved macros, and running one.

import { get, me, post } from "../api.js";
import { argumentList } from "../content.js";
import { h } from "../dom.js";
import { codeBlock } from "../markdown.js";
import { alert, badge, button, confirm, disclosure, empty, heading, NotFound } from "../parts.js";
import { trial } from "../trial.js";
import { explain, t } from "../words.js";
import { origins } from "./recording.js";

/**
 * @import { Json } from "../api.js"
 * @import { Visit } from "../main.js"
 */

/** @param {string} name */
const address = (name) => `#/macros/${encodeURIComponent(name)}`;

/** @param {Visit} visit */
export async function macros({ path: [name], options, signal }) {
  /** @type {{macros: Json[], problems: Record<string, string>}} */
  const { macros: all, problems } = await get("v1/macros");
  const notices = Object.values(problems).map((problem) => h("p.notice", problem));
  const chosen = name ? all.find((each) => each.name === name) : all[0];
  if (name && !chosen)
    throw new NotFound(
      Object.hasOwn(problems, name) ? problems[name] : t("There is no macro “{0}”.", name),
    );
  if (!chosen) {
    const advice = t(
      "A macro repeats a run’s calls without the model. Open a run that went well, and save it as one.",
    );
    const runs = h("a.button", { href: "#/runs" }, t("Runs"));
    return h("div.page", heading(t("Macros")), notices, empty(t("No macros yet"), advice, runs));
  }

  /** @param {Json} each */
  const entry = (each) =>
    h(
      "a.option",
      {
        id: `macro ${each.name}`,
        href: address(each.name),
        "aria-current": each === chosen && "page",
      },
      h("code", each.name),
      h("small.clipped", each.description),
    );
  const view = await macroView(chosen, options.run, signal);
  const bench = h("div.bench", h("div.options", all.map(entry)), view);
  return h("div.page", heading(t("Macros")), notices, bench);
}

/** @param {Json} macro @param {string | undefined} runId @param {AbortSignal} signal */
async function macroView({ name, description, parameters }, runId, signal) {
  const path = `v1/macros/${encodeURIComponent(name)}`;
  const [{ code }, { account }] = me.auditor
    ? await Promise.all([get(path), get(`${path}/values`)])
    : [{}, {}];
  const remove = async () => {
    await post(path, {}, "DELETE");
    history.replaceState(null, "", "#/macros");
    dispatchEvent(new Event("hashchange"));
  };
  const askToRemove = () => confirm(name, t("Delete"), t("This deletes the macro’s file."), remove);
  /** @param {Json} values */
  const rehearse = async (values) => dryRun(await post(`${path}/dry-run`, { arguments: values }));
  const unaccounted = h("p.muted", t("This macro was written or edited by hand. See its code."));
  const values = disclosure("more", t("Where its values come from"), () =>
    account ? origins(account) : unaccounted,
  );
  values.open = account?.notes.length > 0;
  return trial(
    { path, schema: parameters, place: address(name), runId, signal, rehearse },
    h("div.heading", h("h2.mono", name), me.admin && button(t("Delete"), askToRemove, "danger")),
    h("p.muted.description", description),
    code && [values, disclosure("more", t("Code"), () => codeBlock(code))],
  );
}

/** @param {{calls: Json[], error: string, coded: Json}} outcome */
function dryRun({ calls, error, coded }) {
  /** @param {Json} call */
  const card = ({ tool, arguments: given, status }) =>
    h("div.card.stack", h("div.heading", h("code", tool), badge(status)), argumentList(given));
  const skipped = calls.findLast((each) => each.status === "not made");
  return h(
    "section.stack.dry-run",
    h("h2", t("Dry run")),
    h("p.muted", t("Calls that only read were made. The others are shown as they would be.")),
    calls.map(card),
    error ? alert(explain(error, coded)) : null,
    error && skipped
      ? h("p.muted", t("That may be because {0} was not called.", skipped.tool))
      : null,
  );
}
