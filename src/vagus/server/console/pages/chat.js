import { changed, get, me, post } from "../api.js";
import { composer } from "../composer.js";
import { h, icon } from "../dom.js";
import { heading } from "../parts.js";
import { transcript } from "../transcript.js";
import { t } from "../words.js";

const NEAR_THE_END = 120; // pixels

export function chat({ path: [runId], signal }) {
  return runId ? conversation(runId, signal) : opening(signal);
}

function opening(signal) {
  const send = async (body) => {
    location.hash = `/chat/${(await post("v1/runs", body)).run_id}`;
  };
  const advice = t(
    "The model works with your servers’ tools, and asks you before any call that your rules do not allow.",
  );
  const reach = h("a.small", { href: "#/servers" }, t("See the servers and their tools"));
  return h(
    "div.opening",
    h("h1", t("What should Vagus do?")),
    h("p.muted", advice),
    composer({ send, signal }).node,
    reach,
  );
}

async function conversation(runId, signal) {
  const path = `v1/runs/${encodeURIComponent(runId)}`;
  const run = await get(path);
  let following = true; // until the reader scrolls back
  const send = async (body) => {
    following = true;
    await post(`${path}/messages`, body).finally(changed);
  };
  const writing = composer({
    runId,
    send,
    signal,
    stop: () => post(`${path}/cancel`).finally(changed),
  });
  const log = transcript(runId, signal, { told: writing.update });
  const scroller = h("div.conversation", log);

  let top = 0;
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
    if (atEnd || scroller.scrollTop < top) following = atEnd;
    top = scroller.scrollTop;
  });
  log.addEventListener("click", (event) => (following &&= !event.target.closest("summary")));
  new ResizeObserver(() => following && scroller.scrollTo(0, scroller.scrollHeight)).observe(log);

  const takesMessages = run.caller === me.name && !["call", "macro"].includes(run.kind);
  const fresh = h("a.button", { href: "#/chat" }, icon("plus"), t("New chat"));
  const title = heading(run.title.split("\n")[0] || t("Chat"), fresh);
  return h("div.chat", title, scroller, takesMessages && writing.node);
}
