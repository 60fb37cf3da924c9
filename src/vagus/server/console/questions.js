// What waits for a person: calls that need approval, and servers' forms.

import { changed, get, me, parseTyped, poll, post } from "./api.js";
import { diffBlock, isWhole, proposedChanges } from "./chat/changes.js";
import { chooseGrant } from "./chat/grants.js";
import { argumentList, pretty, revealed } from "./content.js";
import { drafts, h, icon, link } from "./dom.js";
import { fields } from "./fields.js";
import { ask, button, disclosure, field, form } from "./parts.js";
import { explain, moment, t } from "./words.js";

/** @import { Json } from "./api.js" */
/** @import { Child } from "./dom.js" */

const COMPARED = ["old_text", "new_text", "content", "more_edits"];

/**
 * The questions of one run, or of all. A card stays as it is while somebody fills it in.
 * @param {string | null} runId
 * @param {AbortSignal} signal
 */
export function questions(runId, signal) {
  const node = h("div.stack.questions", { "aria-live": "polite" });
  const cards = new Map();
  const update = async () => {
    const { approvals, forms } = await get("v1/approvals", { run: runId });
    const waiting = new Map([...forms, ...approvals].map((each) => [each.id, each]));
    for (const [id, card] of cards) {
      if (waiting.has(id)) continue;
      card.remove();
      cards.delete(id);
    }
    for (const [id, each] of waiting) {
      if (cards.has(id)) continue;
      const source = runId ? null : origin(each);
      cards.set(
        id,
        node.appendChild(each.request ? formCard(each, source) : approvalCard(each, source)),
      );
    }
    node.dataset.count = String(cards.size);
  };
  poll(update, signal, 1000);
  return node;
}

/** @param {Json} question */
function origin({ caller, display, run_id, title, expires }) {
  const place = run_id
    ? h("a", { href: `#/chat/${run_id}` }, title || t("Open as a chat"))
    : t("through the gateway, held until {0}", moment(expires, { seconds: true }));
  return h("p.muted.clipped", display ?? caller, " · ", place);
}

/** @param {Json} approval @param {Child} source */
function approvalCard(approval, source) {
  const { tool, reason, firm, may_approve } = approval;
  const isOwn = approval.caller === me.name;
  /** @param {object} given */
  const answer = async (given) => {
    await post(`v1/approvals/${approval.id}`, { ...given, attended: true }).finally(changed);
  };
  const why = h("input", {
    placeholder: t("Why not? (optional)"),
    "aria-label": t("Why not? (optional)"),
  });
  const deny = () => answer({ approved: false, reason: why.value });
  const edit = () => {
    const text = h("textarea.mono", { rows: 10, value: pretty(approval.arguments) });
    const approve = () => answer({ approved: true, arguments: parseTyped(text.value) });
    ask(tool, t("Approve"), approve, field(t("Arguments"), text, t("The rules check them again.")));
  };
  /** @param {string} remember */
  const grant = (remember) => () => answer({ approved: true, remember });
  return h(
    "section.card.question",
    { "aria-label": t("Approval needed") },
    h("h2", icon("approvals"), t("Approval needed"), h("code", revealed(tool))),
    source,
    proposal(approval),
    h("p.muted", explain(reason, approval.coded)),
    !may_approve && h("p", t("An admin other than the caller has to approve this.")),
    h(
      "div.row",
      may_approve && [
        button(t("Approve"), grant("once"), "primary"),
        isOwn && !firm && button(t("Always allow"), grant("always")),
        isOwn &&
          (approval.offer || (!firm && approval.run_id)) &&
          button(t("Allow similar…"), () => chooseGrant(approval, answer)),
        approval.run_id && button(t("Edit"), edit),
      ],
      h("div.row.refusal", why, button(t("Deny"), deny, "danger")),
    ),
  );
}

/**
 * The arguments. Where a diff or a list of steps says it better, they are one click away.
 * @param {Json} approval
 */
function proposal({ kind, diff, changes, arguments: given }) {
  const whole = disclosure("more", t("Arguments"), () => argumentList(given));
  if (kind === "plan") {
    return [
      h(
        "div.prose",
        h(
          "ol",
          given.steps.map((/** @type {Json} */ step) => h("li", revealed(step.task))),
        ),
      ),
      whole,
    ];
  }
  const shown = changes.length ? proposedChanges(changes) : diff.length > 0 && diffBlock(diff);
  const tellsAll = changes.length ? changes.every(isWhole) : diff.length > 0;
  if (!tellsAll) return [argumentList(given), shown];
  const others = Object.entries(given).filter(([name]) => !COMPARED.includes(name));
  return [argumentList(Object.fromEntries(others)), shown, whole];
}

/** @param {Json} question @param {Child} source */
function formCard({ id, server, request }, source) {
  const { nodes, read } = fields(request.requestedSchema, id);
  const isVisit = request.mode === "url";
  /** @param {string} action @param {unknown} [content] */
  const reply = async (action, content) => {
    await post(`v1/forms/${id}`, { action, content }).finally(changed);
    drafts.drop(id);
  };
  return h(
    "section.card.question",
    h("h2", icon("servers"), t("A server asks"), h("code", server)),
    source,
    h("p", String(request.message ?? "")),
    form(
      () => reply("accept", isVisit ? undefined : read()),
      isVisit ? h("p", link(request.url, revealed(String(request.url)))) : nodes,
      h(
        "div.row",
        h("button.primary", isVisit ? t("Continue") : t("Send")),
        button(t("Decline"), () => reply("decline")),
      ),
    ),
  );
}
