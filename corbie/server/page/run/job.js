// One job in full, read from the record when it is opened.

import { readRecord } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, roughly, size, timeOfDay } from "../lib/format.js";
import { persist, rest } from "../lib/live.js";
import { remember, runAddress } from "../lib/route.js";
import { longText } from "../lib/value.js";
import { badge, facts, openDialog } from "../lib/widgets.js";
import { lineOf, lineView } from "./lines.js";
import { failureCard, usedCard, valueCard } from "./summary.js";

const ENTRIES_MAX = 1000;
const POLL_MS = 1000;

export function openJob(runId, job, viewSignal) {
  const closing = new AbortController();
  const signal = AbortSignal.any([viewSignal, closing.signal]);
  const body = h("div.stack");
  const dialog = openDialog(job.name, body);
  dialog.classList.add("drawer");
  remember({ job: job.first });
  dialog.addEventListener("close", () => {
    closing.abort();
    if (!viewSignal.aborted) remember({ job: null });
  });
  watch(runId, job, body, signal).catch((error) => fill(body, h("p.problem", error.message)));
}

async function watch(runId, job, body, signal) {
  for (let shown; ; await rest(signal, POLL_MS, 2)) {
    const state = `${job.last} ${job.status}`;
    if (state === shown) continue;
    shown = state;
    fill(body, sections(runId, job, await persist(signal, () => entriesOf(runId, job, signal))));
  }
}

/** The job's entries among the first that follow its start, and its last. */
async function entriesOf(runId, { name, first, last }, signal) {
  const entries = await readRecord(runId, first - 1, Math.min(last - first + 1, ENTRIES_MAX), signal);
  const isCut = entries.at(-1)?.number < last;
  if (isCut) entries.push(...(await readRecord(runId, last - 1, 1, signal)));
  const isOwn = (entry) => entry.run === runId && entry.fields.job === name && entry.number <= last;
  return { entries: entries.filter(isOwn), isCut };
}

function sections(runId, job, { entries, isCut }) {
  const { fields: end = {}, blobs } = entries.find((entry) => "status" in entry.fields || entry.fields.error) ?? {};
  return [
    facts({
      Status: badge(job.status),
      Started: timeOfDay(job.startMs),
      Time: end.time_ms && duration(end.time_ms),
      Fuel: end.fuel && roughly(end.fuel),
      Memory: end.memory_bytes && size(end.memory_bytes),
    }),
    job.child && h("a.button.primary", { href: runAddress(job.child) }, "Open the child run"),
    end.error && failureCard(end),
    end.stack && h("div.card.value", longText(end.stack)),
    "output" in end && valueCard("Output", end.output, blobs?.output),
    end.used && usedCard(end.used),
    h("div.card",
      h("div.entries", entries.map((entry) => lineView(lineOf(entry), runId))),
      isCut && h("footer", "Entries before the last may be missing. The record's download has them."),
    ),
  ];
}
