// Requests to /v1. The token travels in a header and there is no cookie, so no other site can act.

import { t } from "./words.js";

const RETRY_MS = 2000;

export const me = {}; // who is signed in

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** As JSON.parse, but a long integer keeps its digits: it may be what somebody approves. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON
      ? JSON.rawJSON(context.source)
      : value,
  );
}

async function request(path, options) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  let response;
  try {
    response = await fetch(path, { ...options, headers: { ...headers, ...options.headers } });
  } catch {
    throw new Refusal(0, t("Vagus does not answer. Check that “vagus serve” is running."));
  }
  if (response.ok) return response;
  if (response.status === 401 && me.name) location.reload();
  const failure = await response.json().catch(() => null);
  throw new Refusal(response.status, failure?.error?.message ?? `HTTP ${response.status}`);
}

export function query(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
}

export async function get(path, values = {}) {
  return parse(await (await request(`${path}?${query(values)}`, {})).text());
}

export async function post(path, body = {}, method = "POST") {
  const headers = { "Content-Type": "application/json" };
  return parse(await (await request(path, { method, headers, body: JSON.stringify(body) })).text());
}

/** Have everything that polls look again now. */
export function changed() {
  dispatchEvent(new Event("changed"));
}

/** Do a job again and again until the signal ends, and at once after `changed()`. */
export async function poll(job, signal, milliseconds = RETRY_MS) {
  while (!signal.aborted) {
    const round = new AbortController();
    const woken = new Promise((wake) =>
      addEventListener("changed", wake, { signal: round.signal }),
    );
    try {
      await job();
      document.body.classList.remove("offline");
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) throw error;
      document.body.classList.toggle("offline", error.status === 0);
    }
    await Promise.race([woken, new Promise((wake) => setTimeout(wake, milliseconds))]);
    round.abort();
  }
}

/** Give `take` each batch of a run's events, from its first, and `rest` the run between turns. */
export function follow(runId, signal, take, rest) {
  let after = 0;
  let told = -1;
  const read = async () => {
    const response = await request(`v1/runs/${runId}/events?after=${after}`, { signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    for (;;) {
      const { done, value } = await reader.read().catch(() => ({ done: true }));
      if (done) break;
      unread += value;
      if (!value.includes("\n")) continue;
      const blocks = unread.split("\n\n");
      unread = blocks.pop();
      const events = blocks.filter((block) => block.startsWith("id:"));
      after += events.length;
      if (events.length) take(events.map((block) => parse(block.slice(block.indexOf("{")))));
    }
    if (signal.aborted || told === after) return;
    const run = await get(`v1/runs/${runId}`);
    if (run.status === "running") return;
    told = after;
    rest(run);
  };
  poll(read, signal);
}
