// The calls and questions that wait for an answer.

import { h } from "../dom.js";
import { empty, heading } from "../parts.js";
import { questions } from "../questions.js";
import { t } from "../words.js";

/** @param {import("../main.js").Visit} visit */
export function approvals({ signal }) {
  const advice = t(
    "A call that your rules do not allow waits here, with its arguments and the reason.",
  );
  const nothing = empty(
    t("Nothing is waiting"),
    advice,
    h("a.button", { href: "#/chat" }, t("Start a chat")),
  );
  return h("div.page.narrow", heading(t("Approvals")), questions(null, signal), nothing);
}
