import { get, me, post } from "../api.js";
import { drafts, h } from "../dom.js";
import { codeBlock } from "../markdown.js";
import { ask, button, disclosure, empty, heading } from "../parts.js";
import { trial } from "../trial.js";
import { t } from "../words.js";

const address = (name) => `#/macros/${encodeURIComponent(name)}`;

export async function macros({ path: [name], options, signal }) {
  const { macros: all, problems } = await get("v1/macros");
  const notices = Object.values(problems).map((problem) => h("p.notice", problem));
  const chosen = all.find((each) => each.name === name) ?? all[0];
  if (!chosen) {
    const advice = t(
      "A macro repeats a run’s calls without the model. Open a run that went well, and save it as one.",
    );
    const runs = h("a.button", { href: "#/runs" }, t("Runs"));
    return h("div.page", heading(t("Macros")), notices, empty(t("No macros yet"), advice, runs));
  }

  const path = `v1/macros/${encodeURIComponent(chosen.name)}`;
  const code = me.admin && (await get(path)).code;
  const remove = async () => {
    await post(path, {}, "DELETE");
    history.replaceState(null, "", "#/macros");
    dispatchEvent(new Event("hashchange"));
  };
  const confirm = () =>
    ask(chosen.name, t("Delete"), remove, h("p", t("This deletes the macro’s file.")));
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
  const view = trial(
    { path, schema: chosen.parameters, place: address(chosen.name), runId: options.run, signal },
    h("div.heading", h("h2.mono", chosen.name), me.admin && button(t("Delete"), confirm, "danger")),
    h("p.muted.description", chosen.description),
    (drafts.get(`notes ${chosen.name}`) ?? []).map((note) => h("p.notice", note)),
    code && disclosure("more", t("Code"), () => codeBlock(code)),
  );
  return h(
    "div.page",
    heading(t("Macros")),
    notices,
    h("div.bench", h("div.options", all.map(entry)), view),
  );
}
