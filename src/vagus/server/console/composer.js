// Where a message is written, with its uploads and pins, or a server's prompt is chosen.

import { get, me } from "./api.js";
import { drafts, fill, h, icon } from "./dom.js";
import { fields } from "./fields.js";
import { action, ask, button, dialog, empty, field, iconButton, select } from "./parts.js";
import { withUpload } from "./transcript.js";
import { t } from "./words.js";

const MAX_UPLOAD_BYTES = 20 * 2 ** 20;
const ATTACHED = /^(image\/(png|jpeg|gif|webp)|audio\/.+|application\/pdf)$/;

/** `send(body)` takes the API's fields. Returns its node, and `update({running, pins})`. */
export function composer({ runId, send, stop, signal }) {
  const key = `chat ${runId ?? ""}`;
  const blank = () => ({ text: "", uploads: [], pin: [], unpin: [] });
  const draft = drafts.get(key) ?? blank();
  let [pinned, running, saved] = [new Set(), false, true];
  addEventListener("beforeunload", (event) => saved || event.preventDefault(), { signal });

  const chips = h("div.row");
  const change = (changes) => {
    saved = drafts.set(key, Object.assign(draft, changes));
    const pins = [...new Set([...pinned, ...draft.pin])].filter(
      (uri) => !draft.unpin.includes(uri),
    );
    const unpin = (uri) => change({ pin: without(draft.pin, uri), unpin: [...draft.unpin, uri] });
    const drop = (file) => change({ uploads: without(draft.uploads, file) });
    fill(
      chips,
      pins.map((uri) => chip("pin", uri, () => unpin(uri))),
      draft.uploads.map((file) => chip("file", file.name, () => drop(file))),
    );
  };
  const upload = async (files) => {
    for (const file of files) change({ uploads: [...draft.uploads, await read(file)] });
  };
  const pin = (uri) => change({ pin: [...draft.pin, uri], unpin: without(draft.unpin, uri) });

  const deliver = async (said) => {
    const options = runId
      ? { unpin: draft.unpin.filter((uri) => pinned.has(uri)) }
      : { plan: plan.checked, profile: profile.value || null };
    await send({ ...said, ...options, pin: draft.pin, attended: true });
    change(said.prompt ? { pin: [], unpin: [] } : blank());
    text.value = draft.text;
  };
  const submit = async () => {
    if (running || !text.value.trim()) return;
    const task = draft.uploads.filter((file) => !file.data).reduce(withUpload, text.value);
    const attachments = draft.uploads
      .filter((file) => file.data)
      .map(({ media_type, data }) => ({ media_type, data }));
    await deliver({ task, attachments });
  };

  const text = h("textarea", {
    rows: 1,
    value: draft.text,
    "aria-label": t("Message"),
    placeholder: runId ? t("Reply…") : t("Describe a task…"),
    oninput: () => change({ text: text.value }),
    onpaste: (event) =>
      event.clipboardData.files.length &&
      action(() => upload([...event.clipboardData.files]))(event),
    onkeydown(event) {
      // Safari ends a composition before the Enter that confirms it, and marks that key as 229.
      const isComposing = event.isComposing || event.keyCode === 229;
      if (event.key !== "Enter" || event.shiftKey || isComposing) return;
      event.preventDefault();
      node.requestSubmit();
    },
  });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  picker.addEventListener(
    "change",
    action(() => upload([...picker.files]).finally(() => (picker.value = ""))),
  );
  const plan = h("input", { type: "checkbox" });
  const profiles = [["", t("No profile")], ...me.profiles.map((name) => [name, name])];
  const profile = select(profiles, "", { "aria-label": t("Profile"), hidden: !me.profiles.length });
  const sender = h(
    "button.primary.round",
    { "aria-label": t("Send"), title: t("Send") },
    icon("send"),
  );
  const stopper = Object.assign(iconButton("stop", t("Stop"), stop), {
    className: "round",
    hidden: true,
  });

  const node = h(
    "form.card.composer",
    {
      onsubmit: action(submit),
      ondragover: (event) => event.preventDefault(),
      ondrop: action((event) => upload([...event.dataTransfer.files])),
    },
    chips,
    text,
    h(
      "div.row",
      picker,
      iconButton("file", t("Upload a file"), () => picker.click()),
      iconButton("pin", t("Pin a resource"), () => chooseResource(pin)),
      iconButton("prompt", t("Use a prompt"), () => choosePrompt((prompt) => deliver({ prompt }))),
      !runId && [h("label.row.small", plan, t("Plan first")), profile],
      h("small.clipped.model", me.model),
      sender,
      stopper,
    ),
  );
  const update = (now) => {
    running = now.running;
    [sender.hidden, stopper.hidden] = [running, !running];
    if ([...pinned].join() === [...now.pins].join()) return;
    pinned = new Set(now.pins);
    change({});
  };
  change({});
  return { node, update };
}

function without(items, unwanted) {
  return items.filter((each) => each !== unwanted);
}

function chip(kind, label, remove) {
  return h(
    "span.chip",
    icon(kind),
    h("span.clipped", label),
    iconButton("close", t("Remove {0}", label), remove),
  );
}

/** Pictures, sound and PDF go to the model as they are, and text goes into the message. */
async function read(file) {
  const { name, type } = file;
  if (file.size > MAX_UPLOAD_BYTES) throw new Error(t("“{0}” is larger than 20 MiB.", name));
  if (ATTACHED.test(type)) {
    const reader = new FileReader();
    reader.readAsDataURL(file);
    await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }));
    return { name, media_type: type, data: reader.result.split(",")[1] };
  }
  try {
    return {
      name,
      text: new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer()),
    };
  } catch {
    const advice = t(
      "“{0}” is not UTF-8 text, an image, a sound or a PDF. Put it in a folder that a server reads, and name it in your message.",
      name,
    );
    throw new Error(advice);
  }
}

function option(name, description, choose) {
  return button([h("code", name), h("small.clipped", String(description ?? ""))], choose, "option");
}

async function chooseResource(pin) {
  const { resources, templates } = await get("v1/resources");
  const uri = h("input", { required: true });
  const choose = (each) => () => {
    uri.value = each.uri ?? each.uriTemplate;
    if (each.uri) uri.form.requestSubmit();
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

async function choosePrompt(use) {
  const { prompts } = await get("v1/prompts");
  const choose =
    ({ name, arguments: wanted }) =>
    () => {
      const list = wanted ?? [];
      const properties = Object.fromEntries(
        list.map((each) => [each.name, { ...each, type: "string" }]),
      );
      const required = list.filter((each) => each.required).map((each) => each.name);
      const { nodes, read } = fields({ properties, required }, `prompt ${name}`);
      node.close();
      ask(name, t("Send"), () => use({ name, arguments: read() }), nodes);
    };
  const options = prompts.map((each) => option(each.name, each.description, choose(each)));
  const nothing = empty(t("No prompts"), t("None of your servers offers a prompt."));
  const node = dialog(t("Use a prompt"), options.length ? h("div.options", options) : nothing);
}
