// The parts of a run that are plain facts: its head, cost, failure, values and permissions.

import { h } from "../lib/dom.js";
import { count, dateTime, duration, roughly, runDuration, shortId, size } from "../lib/format.js";
import { address, runAddress } from "../lib/route.js";
import { blobButton, longText, valueText, valueView } from "../lib/value.js";
import { badge, card, copyButton, facts, mark, statusOf } from "../lib/widgets.js";

const runLink = (id) => h("a.mono", { href: runAddress(id) }, shortId(id));

export function crumbs(run) {
  return h("nav.crumbs", { "aria-label": "Path" },
    h("a", { href: "#/runs" }, "Runs"),
    run.parent && h("a", { href: runAddress(run.parent) }, "Parent run"),
    h("span.mono", run.id),
    copyButton("the run's ID", () => run.id),
  );
}

export function heading(run) {
  const waiting = run.waiting_on.length > 0 && h("span.dim", `on ${run.waiting_on.join(", ")}`);
  return [h("h1", run.title || run.machine), badge(statusOf(run)), waiting];
}

export function runFacts(run, order) {
  const { cost } = run;
  const labels = Object.entries(run.labels).map((pair) => pair.join("="));
  return facts({
    [run.type[0].toUpperCase() + run.type.slice(1)]: run.machine,
    Started: dateTime(run.started),
    [run.ended ? "Took" : "Elapsed"]: runDuration(run),
    Jobs: count(cost.jobs),
    "Job time": cost.jobs && duration(cost.time_ms),
    Fuel: cost.fuel && roughly(cost.fuel),
    "Peak memory": cost.memory_bytes && size(cost.memory_bytes),
    Schedule: run.schedule,
    "Retry of": order?.retry_of && runLink(order.retry_of),
    Labels: labels.length && labels.map((find) => h("a.tag", { href: address("runs", { find }) }, find)),
  });
}

/** Why a run or a job failed. A refusal has the three lines that the command line prints. */
export function failureCard({ error, refused, layer, fix }) {
  if (!refused) return callout("bad", "Error", copyButton("the error", () => error), h("div.value", longText(error)));
  const lines = Object.entries({ refused, by: layer, fix }).filter(([, text]) => text);
  const whole = () => lines.map((line) => line.join(": ")).join("\n");
  const line = ([name, text]) =>
    h("div", h("dt", name), h("dd", longText(text)), name !== "by" && copyButton(`the ${name} line`, () => text));
  return callout("refused", "A permission was refused", copyButton("the refusal", whole, "Copy all"), h("dl.refusal", lines.map(line)));
}

export function callout(tone, title, tools, ...body) {
  const element = card(title, tools, body);
  element.classList.add("callout");
  element.dataset.tone = tone;
  element.firstChild.prepend(mark(tone));
  return element;
}

export function valueCard(title, value, places) {
  return card(title, copyButton(`the ${title.toLowerCase()}`, () => valueText(value)), valueView(value, places));
}

export function usedCard(used) {
  const text = used.join("\n");
  if (!text) return card("Permissions used", h("span.dim", "None"));
  return card("Permissions used", copyButton("the permissions", () => text), h("div.value", longText(text)));
}

export function blobsCard(blobs) {
  const rows = [...blobs.values()].map(({ blob, job }) => h("div.pair", h("code", job), blobButton(blob)));
  return card("Blobs", null, h("div.scrolls", rows));
}
