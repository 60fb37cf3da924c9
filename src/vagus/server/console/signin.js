// Signing in: with the token in the printed address, with a key, or by OpenID Connect with PKCE.

import { get, me, post, query, Refusal, session } from "./api.js";
import { drafts, h } from "./dom.js";
import { alert, button, field, form, messageOf } from "./parts.js";
import { t } from "./words.js";

const HOME = location.origin + location.pathname;

/** Fills in `me`, or returns the page on which to sign in. */
export async function signIn() {
  let problem = null;
  try {
    await takeToken();
    if (session.token) Object.assign(me, await get("v1/me"));
  } catch (error) {
    const isStale = error instanceof Refusal && error.status === 401;
    const stale = t("That token is wrong, expired, revoked or from an earlier start of Vagus.");
    problem = alert(isStale ? stale : messageOf(error));
    if (isStale) session.end();
  }
  return me.name ? null : page(problem);
}

export async function signOut() {
  // The token is forgotten here even if Vagus cannot be told to end it.
  await post("signin", {}, "DELETE").catch(() => null);
  session.end();
  sessionStorage.clear();
  location.assign(HOME);
}

async function takeToken() {
  const printed = new URLSearchParams(location.hash.slice(1)).get("token");
  const returned = new URLSearchParams(location.search);
  if (printed) {
    session.begin(printed);
    history.replaceState(null, "", HOME + (drafts.get("sign-in")?.hash ?? ""));
    drafts.drop("sign-in");
  } else if (returned.has("state")) {
    const begun = drafts.get("sign-in");
    drafts.drop("sign-in");
    history.replaceState(null, "", HOME + (begun?.hash ?? ""));
    if (begun?.state !== returned.get("state"))
      throw new Error(t("That sign-in was not begun here. Try again."));
    const refusal = returned.get("error_description") ?? returned.get("error");
    if (refusal) throw new Error(refusal);
    const grant = { code: returned.get("code"), code_verifier: begun.verifier, redirect_uri: HOME };
    session.begin((await post("signin", grant)).token);
  }
}

async function visitIssuer() {
  const text = (/** @type {Uint8Array} */ bytes) =>
    btoa(String.fromCharCode(...bytes))
      .replaceAll("+", "-")
      .replaceAll("/", "_")
      .replaceAll("=", "");
  const random = () => text(crypto.getRandomValues(new Uint8Array(32)));
  if (!crypto.subtle) throw new Error(t("Signing in needs HTTPS."));
  const [state, verifier] = [random(), random()];
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const challenge = { state, code_challenge: text(new Uint8Array(digest)), redirect_uri: HOME };
  const { address } = await get("signin/address");
  drafts.set("sign-in", { state, verifier, hash: location.hash });
  location.assign(`${address}&${query(challenge)}`);
}

/** @param {Node | null} problem */
async function page(problem) {
  drafts.set("sign-in", { hash: location.hash }); // a newly printed address leads back here
  const { issuer } = await get("signin").catch(() => ({}));
  const token = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
  });
  const enter = () => {
    session.begin(token.value.trim());
    location.reload();
  };
  const hint = t(
    "Open the address that “vagus serve” printed, or make a key with “vagus keys add NAME”.",
  );
  return h(
    "main.signin",
    h(
      "div.card.stack",
      h("h1.brand", h("img", { src: "console/logo.svg", alt: "" }), "Vagus"),
      problem,
      issuer && button(t("Sign in with {0}", new URL(issuer).host), visitIssuer, "primary"),
      form(
        enter,
        field(t("Token or key"), token, hint),
        h(`button.${issuer ? "plain" : "primary"}`, t("Sign in")),
      ),
    ),
  );
}
