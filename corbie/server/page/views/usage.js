// What the tenant has used, against its quotas, and its ceiling.

import { request, session } from "../lib/api.js";
import { h, refill, setTitle } from "../lib/dom.js";
import { count, duration, roughly, size } from "../lib/format.js";
import { writeJson } from "../lib/json.js";
import { poll } from "../lib/live.js";
import { card, facts } from "../lib/widgets.js";

const POLL_MS = 5000;
const NEARLY_FULL = 0.9;
const QUOTAS = {
  "Each job": [
    ["memory", "Memory", size],
    ["time", "Time", duration],
    ["fuel", "Fuel", roughly],
    ["scratch", "Files and new blobs", size],
    ["jobs", "Jobs at once", count],
  ],
  Requests: [
    ["rate", "Each second", count],
    ["messages", "Messages a second, for a job", count],
    ["open_requests", "Open at once", count],
    ["uploads", "Large ones at once", count],
    ["input", "An input or answer", size],
  ],
  Holdings: [
    ["record", "One run's record", size],
    ["machines", "Machines", count],
    ["machine_bytes", "Machines together", size],
    ["schedules", "Schedules", count],
    ["secrets", "Secrets", count],
  ],
};

export function showUsage(page, { signal }) {
  const body = h("div.stack");
  setTitle("Usage");
  page.append(h("h1", "Usage"), body);
  return poll(signal, POLL_MS, async () => {
    const account = (session.account = await request("/usage", { signal }));
    refill(body, [writeJson(account)], () => sections(account));
  });
}

function sections({ usage, quotas, allow, deny }) {
  const totals = {
    "Runs so far": count(usage.runs),
    Jobs: count(usage.jobs),
    "Job time": duration(usage.time_ms),
    Fuel: roughly(usage.fuel),
  };
  const quota = ([name, label, format]) =>
    h("div.pair", h("span", label, " ", h("code.dim", name)), h("span", format(quotas[name])));
  const entry = (verb) => (text) => h("div.pair", h("code", text), h("span.dim", verb));
  return [
    facts(totals),
    h("div.columns",
      gauge("Stored bytes", usage.stored_bytes, quotas.stored, size),
      gauge("Unfinished runs", usage.live_runs, quotas.queued_runs, count),
    ),
    h("div.columns", Object.entries(QUOTAS).map(([title, list]) => card(title, null, list.map(quota)))),
    card("Ceiling", h("span.dim", "No job gets more than this"), allow.map(entry("allowed")), deny.map(entry("denied"))),
  ];
}

function gauge(title, used, most, format) {
  const share = Number(used) / Number(most);
  const meter = h("div.meter", { "data-tone": share < NEARLY_FULL ? "busy" : "bad" }, h("i", { style: { "--share": share } }));
  return card(title, null, h("div.body", h("p.gauge", h("strong", format(used)), ` of ${format(most)}`), meter));
}
