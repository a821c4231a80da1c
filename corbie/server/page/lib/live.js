// Keeping a view up to date: sparingly, only while it is seen, and through an outage.

import { ApiError, events, runPath, session } from "./api.js";

const RATE_SHARE = 0.1; // Of the tenant's quota of requests a second.
const RETRY_MS_MIN = 1000;
const RETRY_MS_MAX = 15_000;
const trouble = document.querySelector("#trouble");

/** Wait at least `ms`, and until `requests` more fit the page's share and the tab is seen. */
export async function rest(signal, ms, requests = 1) {
  const rate = Number(session.account?.quotas.rate ?? Infinity);
  let timer;
  await until(signal, (wake) => {
    timer = setTimeout(wake, Math.max(ms, (1000 * requests) / (rate * RATE_SHARE)));
  }).finally(() => clearTimeout(timer));
  while (document.hidden) {
    await until(signal, (wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}

function until(signal, arm) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort, { once: true });
    arm(() => {
      signal.removeEventListener("abort", abort);
      resolve();
    });
  });
}

/** Do `action`, again and again while the server is away or busy, and say so meanwhile. */
export async function persist(signal, action) {
  for (let ms = RETRY_MS_MIN; ; ms = Math.min(2 * ms, RETRY_MS_MAX)) {
    try {
      const result = await action();
      signal.throwIfAborted();
      return result;
    } catch (error) {
      const isBusy = error.code === "busy";
      const isAway = error instanceof ApiError && (error.status === 0 || error.status > 500);
      if (!isBusy && !isAway) throw error;
      trouble.textContent = isBusy
        ? "Your quota of requests is used up for the moment. Trying again…"
        : "The server cannot be reached, so this may be out of date. Trying again…";
      await rest(signal, ms).finally(() => trouble.replaceChildren());
    }
  }
}

/** Repeat an `action` of one request until the view is left. */
export async function poll(signal, ms, action) {
  for (;;) {
    await persist(signal, action);
    await rest(signal, ms);
  }
}

/** Hand each entry of a run's record to `take`, once and in order, until the run has ended. */
export async function follow(signal, id, take) {
  let after = 0;
  async function read() {
    // A browser opens few connections to one server, so a hidden tab gives its stream up.
    const hiding = new AbortController();
    const either = AbortSignal.any([signal, hiding.signal]);
    document.addEventListener("visibilitychange", () => hiding.abort(), { signal: either });
    try {
      for await (const batch of events(runPath(id, `/stream?after=${after}`), either)) {
        const entries = batch.filter(({ name }) => name === "entry").map(({ data }) => data);
        after = entries.at(-1)?.number ?? after;
        if (entries.length) take(entries);
        if (batch.at(-1)?.name === "end") return true;
      }
    } catch (error) {
      if (!hiding.signal.aborted) throw error;
    } finally {
      hiding.abort();
    }
    return false;
  }
  await rest(signal, 0, 0);
  while (!(await persist(signal, read))) await rest(signal, RETRY_MS_MIN);
}
