// Where a message is written, with its uploads, pins and model, or a server's prompt is chosen.

import { me, Refusal } from "./api.js";
import { Draft } from "./chat/draft.js";
import { chooseModel, choosePrompt, chooseResource } from "./chat/pickers.js";
import { upload } from "./chat/uploads.js";
import { fill, h, icon } from "./dom.js";
import { action, alert, button, iconButton, select } from "./parts.js";
import { explain, t } from "./words.js";

export class Composer {
  #runId;
  #send;
  #draft;
  #model = "";
  #isRunning = false;
  #isSaved = true;
  /** @type {Set<string>} */
  #pinned = new Set();
  /** @type {Map<File, Promise<unknown>>} */
  #uploading = new Map();
  /** @type {Map<string, string>} Why each pin was refused. */
  #refused = new Map();
  #chips = h("div.row");
  #problem = h("div.problem");
  #plan = h("input", { type: "checkbox" });
  #profile = select(
    [["", t("No profile")], ...me.profiles.map((/** @type {string} */ name) => [name, name])],
    "",
    {
      "aria-label": t("Profile"),
      hidden: !me.profiles.length,
      onchange: () => this.#show(),
    },
  );
  #modelName = h("span.clipped");
  #sender = h("button.primary.round", { "aria-label": t("Send"), title: t("Send") }, icon("send"));
  #stopper;
  #text;

  /**
   * `send` takes the API's fields, and gives the run's id.
   * @param {{runId?: string, model?: string, send: (body: object) => Promise<string>,
   *   stop?: () => unknown, signal: AbortSignal}} options
   */
  constructor({ runId = "", model = "", send, stop = () => {}, signal }) {
    this.#runId = runId;
    this.#send = send;
    this.#model = model;
    this.#draft = new Draft(runId);
    this.#text = this.#textarea();
    this.#stopper = Object.assign(iconButton("stop", t("Stop"), stop), { className: "round" });
    const onsubmit = action(
      () => this.#submit(),
      (message) => this.#fail(message),
    );
    this.node = h(
      "form.card.composer",
      { onsubmit },
      this.#chips,
      this.#problem,
      this.#text,
      this.#tools(),
    );
    this.#listen(signal);
    this.#show();
  }

  /** @param {import("./transcript.js").RunNews} news */
  update({ running, pins, model }) {
    const shown = () => [this.#isRunning, this.#model, ...this.#pinned].join();
    const before = shown();
    this.#isRunning = running;
    this.#model = model || this.#model;
    this.#pinned = new Set(pins);
    if (shown() !== before) this.#show();
  }

  /**
   * Put a message back, before whatever has been typed.
   * @param {string} text
   * @param {import("./chat/draft.js").DraftUpload[]} uploads
   */
  restore(text, uploads) {
    this.#change({ text: [text, this.#draft.text].filter(Boolean).join("\n\n") });
    for (const each of uploads) this.attach(each);
    this.#text.focus();
  }

  /** @param {import("./chat/draft.js").DraftUpload} file */
  attach(file) {
    this.#change({ uploads: [...this.#draft.uploads.filter(({ id }) => id !== file.id), file] });
  }

  #textarea() {
    return h("textarea", {
      rows: 1,
      "aria-label": t("Message"),
      oninput: () => {
        this.#isSaved = this.#draft.change({ text: this.#text.value });
        this.#showButtons();
      },
      onpaste: (/** @type {ClipboardEvent} */ event) => {
        // Cells copied from a spreadsheet come as text, and also as a picture.
        if (event.clipboardData?.types.includes("text/html") && event.clipboardData.getData("text"))
          return;
        this.#take(event, event.clipboardData?.files);
      },
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        // Safari ends a composition before the Enter that confirms it, and marks that key as 229.
        if (event.isComposing || event.keyCode === 229) return;
        if (event.key === "Escape" && this.#isRunning) this.#stopper.click();
        if (event.key !== "Enter" || event.shiftKey) return;
        event.preventDefault();
        this.node.requestSubmit();
      },
    });
  }

  #tools() {
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", (event) => {
      this.#take(event, picker.files);
      picker.value = "";
    });
    /** @param {string} uri */
    const pin = (uri) =>
      this.#change({ pin: [...this.#draft.pin, uri], unpin: without(this.#draft.unpin, uri) });
    const model = () =>
      chooseModel(this.#draft.model || this.#model, (name) => this.#change({ model: name }));
    return h(
      "div.row.tools",
      picker,
      iconButton("attach", t("Upload a file"), () => picker.click()),
      iconButton("pin", t("Pin a resource"), () => chooseResource(pin)),
      iconButton("prompt", t("Use a prompt"), () =>
        choosePrompt((prompt) => this.#deliver({ prompt })),
      ),
      !this.#runId && [h("label.row.small", this.#plan, t("Plan first")), this.#profile],
      h(
        "div.row.sending",
        Object.assign(button(this.#modelName, model, "quiet.model"), {
          title: t("Choose the model"),
        }),
        this.#stopper,
        this.#sender,
      ),
    );
  }

  /** @param {AbortSignal} signal  A file can be dropped anywhere on the page. */
  #listen(signal) {
    const options = { signal };
    addEventListener(
      "beforeunload",
      (event) => {
        if (!this.#isSaved || this.#uploading.size) event.preventDefault();
      },
      options,
    );
    addEventListener(
      "dragover",
      (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        this.node.classList.add("target");
      },
      options,
    );
    addEventListener("dragleave", () => this.node.classList.remove("target"), options);
    addEventListener(
      "drop",
      (event) => {
        this.node.classList.remove("target");
        this.#take(event, event.dataTransfer?.files);
      },
      options,
    );
  }

  /**
   * @param {Event} event
   * @param {FileList | null} [files]
   */
  #take(event, files) {
    if (!files?.length) return;
    event.preventDefault();
    fill(this.#problem);
    for (const file of files) {
      const stored = upload(file)
        .finally(() => this.#uploading.delete(file))
        .then((each) => this.attach(each));
      stored.catch((error) => this.#fail(error.message));
      this.#uploading.set(file, stored);
    }
    this.#show();
  }

  async #submit() {
    const task = this.#text.value;
    if (task.trim()) await this.#deliver({ task });
    else if (this.#draft.uploads.length) throw new Error(t("Write what to do with the files."));
  }

  /** @param {{task?: string, prompt?: object}} said */
  async #deliver(said) {
    fill(this.#problem);
    const draft = this.#draft;
    const seen = new Set(draft.uploads.map(({ id }) => id));
    await Promise.all(this.#uploading.values());
    if (draft.uploads.some(({ id, problem }) => problem && !seen.has(id)))
      throw new Error(t("Nothing was sent. Remove that file, or send again to go on with it."));
    const unpin = draft.unpin.filter((uri) => this.#pinned.has(uri));
    // A running turn takes only the message. The rest waits in the draft for the next turn.
    const steers =
      this.#runId &&
      said.task &&
      (this.#isRunning || !(draft.pin.length || unpin.length || draft.model));
    const kind = this.#runId
      ? { unpin }
      : { plan: this.#plan.checked, profile: this.#profile.value || null };
    const options = steers
      ? { steer: true }
      : { ...kind, pin: draft.pin, model: draft.model || undefined };
    const body = {
      ...said,
      ...options,
      uploads: draft.uploads.map(({ id }) => id),
      attended: true,
    };
    try {
      draft.remove(body, await this.#send(body));
    } catch (error) {
      if (!(error instanceof Refusal && error.code === "pin_refused")) throw error;
      this.#refused.set(error.params.pin, error.message);
    }
    this.#show();
  }

  /** @param {string} message */
  #fail(message) {
    if (!this.#problem.textContent?.includes(message)) this.#problem.append(alert(message));
    this.#show();
  }

  /** @param {Partial<Draft>} changes */
  #change(changes) {
    this.#isSaved = this.#draft.change(changes);
    this.#show();
  }

  #show() {
    const draft = this.#draft;
    if (this.#text.value !== draft.text) this.#text.value = draft.text;
    const idle = this.#runId ? t("Reply…") : t("Describe a task, or drop in a file…");
    this.#text.placeholder = this.#isRunning ? t("Type to steer. Esc stops.") : idle;
    const usual = this.#model || (this.#profile.value ? t("The profile’s model") : me.model);
    fill(this.#modelName, draft.model || usual);
    const pins = [...new Set([...this.#pinned, ...draft.pin])].filter(
      (uri) => !draft.unpin.includes(uri),
    );
    fill(
      this.#chips,
      pins.map((uri) => this.#pinChip(uri)),
      draft.uploads.map((file) => this.#uploadChip(file)),
      [...this.#uploading.keys()].map(({ name }) =>
        h("span.chip.pending", h("span.working"), h("span.clipped", name)),
      ),
    );
    this.#showButtons();
  }

  #showButtons() {
    this.#stopper.hidden = !this.#isRunning;
    this.#sender.hidden = this.#isRunning && !this.#text.value.trim();
  }

  /** @param {string} uri */
  #pinChip(uri) {
    const remove = () => {
      this.#refused.delete(uri);
      this.#change({ pin: without(this.#draft.pin, uri), unpin: [...this.#draft.unpin, uri] });
    };
    return chip("pin", uri, remove, this.#pinned.has(uri) ? "" : this.#refused.get(uri));
  }

  /** @param {import("./chat/draft.js").DraftUpload} file */
  #uploadChip(file) {
    const remove = () => this.#change({ uploads: without(this.#draft.uploads, file) });
    const doubt =
      file.problem && t("The model is not shown this file. {0}", explain(file.problem, file.coded));
    return chip("file", file.name, remove, doubt);
  }
}

/** @type {<Item>(items: Item[], unwanted: Item) => Item[]} */
const without = (items, unwanted) => items.filter((each) => each !== unwanted);

/**
 * @param {string} kind
 * @param {string} label
 * @param {() => void} remove
 * @param {string} [problem]
 */
function chip(kind, label, remove, problem) {
  const node = h(
    "span.chip",
    icon(kind),
    h("span.clipped", label),
    iconButton("close", t("Remove {0}", label), remove),
  );
  if (!problem) return node;
  return h("div.row.refused.bad", node, h("small", { role: "alert" }, problem));
}
