// Approving a call together with later ones like it, which is narrower than "always".

import { h } from "../dom.js";
import { ask, field, select } from "../parts.js";
import { t } from "../words.js";

/** @import { Json } from "../api.js" */

/**
 * @param {Json} approval
 * @param {(given: object) => Promise<void>} answer
 */
export function chooseGrant({ tool, offer, firm }, answer) {
  const key = offer?.prefix ? "prefix" : "folder";
  const value = h("input.mono", { required: true, value: offer?.[key] });
  const limit = offer?.prefix
    ? field(t("Commands that start with"), value, t("A compound command is never covered."))
    : field(t("Changes to files in"), value, t("Files that steer later runs are never covered."));
  const scopes = [
    offer && ["run", t("In this chat")],
    offer && !firm && ["project", t("In every chat of this project")],
    !firm && [
      "read_only",
      t("Only this call, and always the tools that this server marks as read-only"),
    ],
  ].filter(Boolean);
  const terms = offer?.[key] ? limit : h("p", t("Every call of {0}", tool));
  const showTerms = () => {
    terms.hidden = scope.value === "read_only";
    value.disabled = terms.hidden;
  };
  const scope = select(scopes, "run", { onchange: showTerms });
  const allow = () => {
    if (scope.value === "read_only") return answer({ approved: true, remember: "read_only" });
    return answer({ approved: true, grant: { [key]: value.value.trim(), scope: scope.value } });
  };
  showTerms();
  ask(t("Allow similar calls"), t("Allow"), allow, terms, field(t("Applies"), scope));
}
