/** Carries the page's calls to its server. Replies are only ever read as data. */
import type { Call, Outcome } from "./state.js";
import { GONE } from "./view.js";

const RETRY_MS = 1000;
/** The server waits 15 seconds for another process's lock, and reads an edited file anew. */
const PATIENCE_MS = 30_000;

function fetched(call: Call): Promise<Response> {
  const init = {
    headers: { Review: document.documentElement.dataset.review! },
    signal: AbortSignal.timeout(PATIENCE_MS),
  };
  if (call.kind === "save") {
    const body = JSON.stringify({ seen: call.seen, verdict: call.verdict });
    return fetch(`verdicts/${call.key}`, { ...init, method: "PUT", body });
  }
  const { to, number, key = "" } = call.move;
  return fetch(`view?${new URLSearchParams({ to, number: String(number), key, ...call.filter })}`, init);
}

async function outcomeOf(call: Call): Promise<Outcome> {
  try {
    const response = await fetched(call);
    const body = await response.json();
    if (response.ok) return call.kind === "save" ? { kind: "stored", verdict: body } : { kind: "viewed", view: body };
    return body.error.code === GONE ? { kind: "gone" } : { kind: "failed", message: body.error.message };
  } catch {
    return { kind: "failed", message: "rl-train review does not answer. Start it again with the same command." };
  }
}

/** Tells of each failure, and last of the answer. */
export async function carry(call: Call, tell: (outcome: Outcome) => void): Promise<void> {
  const outcome = await outcomeOf(call);
  if (outcome.kind === "failed") setTimeout(carry, RETRY_MS, call, tell);
  tell(outcome);
}
