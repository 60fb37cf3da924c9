// The dialogs in which a resource to pin, a server's prompt or a model is chosen.

import { get, me } from "../api.js";
import { h } from "../dom.js";
import { fields } from "../fields.js";
import { ask, button, dialog, empty, field } from "../parts.js";
import { t } from "../words.js";

/** @import { Json } from "../api.js" */

/** @param {string} name @param {unknown} description @param {() => void} choose */
function option(name, description, choose) {
  return button([h("code", name), h("small.clipped", String(description ?? ""))], choose, "option");
}

/** @param {(uri: string) => void} pin */
export async function chooseResource(pin) {
  const { resources, templates } = await get("v1/resources");
  const uri = h("input", { required: true });
  /** @param {Json} each */
  const choose = (each) => () => {
    uri.value = each.uri ?? each.uriTemplate;
    if (each.uri) uri.form?.requestSubmit();
    else uri.focus();
  };
  const options = [...resources, ...templates].map((each) =>
    option(each.uri ?? each.uriTemplate, each.name, choose(each)),
  );
  const hint = t("The model sees its current text in every turn.");
  ask(
    t("Pin a resource"),
    t("Pin"),
    () => pin(uri.value.trim()),
    field("URI", uri, hint),
    h("div.options", options),
  );
}

/** @param {(prompt: object) => unknown} use */
export async function choosePrompt(use) {
  const { prompts } = await get("v1/prompts");
  /** @param {Json} prompt */
  const choose =
    ({ name, arguments: wanted }) =>
    () => {
      /** @type {Json[]} */
      const list = wanted ?? [];
      const properties = Object.fromEntries(
        list.map((each) => [each.name, { ...each, type: "string" }]),
      );
      const required = list.filter((each) => each.required).map((each) => each.name);
      const { nodes, read } = fields({ properties, required }, `prompt ${name}`);
      node.close();
      ask(name, t("Send"), () => use({ name, arguments: read() }), nodes);
    };
  const options = [...prompts].map((each) => option(each.name, each.description, choose(each)));
  const nothing = empty(t("No prompts"), t("None of your servers offers a prompt."));
  const node = dialog(t("Use a prompt"), options.length ? h("div.options", options) : nothing);
}

/**
 * The owner can name any model. Others choose among those that the config names.
 * @param {string} current
 * @param {(name: string) => void} use
 */
export function chooseModel(current, use) {
  const name = h("input", { required: true, value: current, placeholder: "anthropic:MODEL" });
  /** @param {string} each */
  const choice = (each) => {
    const node = option(each, "", () => {
      use(each);
      node.closest("dialog")?.close();
    });
    return Object.assign(node, { ariaCurrent: each === current ? "true" : null });
  };
  const options = h("div.options", me.models.map(choice));
  if (!me.any_model) return dialog(t("Choose the model"), options);
  const other = field(t("Another model"), name, t("It takes over from your next message."));
  return ask(t("Choose the model"), t("Use"), () => use(name.value.trim()), options, other);
}
