// The list of runs, live, with its filters and pages.

import { request } from "../lib/api.js";
import { h, reconcile, refill, setTitle } from "../lib/dom.js";
import { clip, count, runDuration, shortId, ticking } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { address, runAddress } from "../lib/route.js";
import { badge, empty, statusOf } from "../lib/widgets.js";

const PAGE_RUNS = 25;
const POLL_MS = 1500;
const STATUSES = ["", "running", "waiting", "asking", "failed", "done", "cancelled"];
const COLUMNS = ["Status", "Run", "ID", "Jobs", "Took", "Started"];

export function showRuns(page, { query, signal }) {
  const filter = { status: query.get("status") ?? "", find: query.get("find") ?? "" };
  const before = query.get("before");
  const rows = h("tbody");
  const head = h("thead", h("tr", COLUMNS.map((name) => h("th", { scope: "col" }, name))));
  const table = h("table.runs", { hidden: true }, head, rows);
  const nothing = h("div");
  const pages = h("nav.pages", { "aria-label": "Pages" });
  setTitle("Runs");
  page.append(h("h1", "Runs"), filters(filter), h("div.card", table, nothing), pages);

  return poll(signal, POLL_MS, async () => {
    const { runs, next } = await request(pathOf(filter, before), { signal });
    table.hidden = !runs.length;
    reconcile(rows, runs, (run) => run.id, row, refreshRow);
    refill(nothing, [runs.length], () => !runs.length && noRuns(filter.status || filter.find || before));
    refill(pages, [next], () => [
      before && h("a.button", { href: address("runs", filter) }, "Newest"),
      next && h("a.button", { href: address("runs", { ...filter, before: next }) }, "Older"),
    ]);
  });
}

function pathOf({ status, find }, before) {
  const query = new URLSearchParams({ limit: PAGE_RUNS });
  if (before) query.set("before", before);
  if (find) query.set(find.includes("=") ? "label" : "machine", find);
  if (status === "asking") return `/tickets?${query}`;
  if (status) query.set("status", status);
  return `/runs?${query}`;
}

function filters(filter) {
  const links = STATUSES.map((status) => {
    const href = address("runs", { ...filter, status });
    return h("a", { href, "aria-current": status === filter.status && "true" }, status || "all");
  });
  const label = "Machine, label=value or run ID";
  const input = h("input", { type: "search", value: filter.find, placeholder: label, "aria-label": label });
  const onsubmit = (event) => {
    event.preventDefault();
    const find = input.value.trim();
    const isId = /^(\d{8}T\d{6}-\w+|(?=.*\d)[\da-f]{6,})$/.test(find);
    location.hash = isId ? runAddress(find) : address("runs", { ...filter, find });
  };
  return h("div.filters", h("nav.choices", { "aria-label": "Status" }, links), h("form", { onsubmit }, input));
}

function row(run) {
  return h("tr",
    h("td"),
    h("td", h("div.line", h("a.name", { href: runAddress(run.id) }), h("span.dim")), h("div.line.note")),
    h("td.mono.dim", shortId(run.id)),
    h("td"),
    h("td"),
    h("td.dim", ticking("ago", run.started)),
  );
}

function refreshRow(element, run) {
  const [status, about, , jobs, took] = element.cells;
  const write = (part, text) => refill(part, [text], () => text);
  refill(status, [run.status], () => badge(statusOf(run)));
  write(about.querySelector(".name"), run.title || run.machine);
  write(about.querySelector(".dim"), run.title ? `${run.type} ${run.machine}` : run.type);
  write(about.querySelector(".note"), clip(noteOf(run), 300));
  write(jobs, count(run.cost.jobs));
  refill(took, [run.ended], () => runDuration(run));
}

function noteOf(run) {
  if (run.refused) return `Refused ${run.refused}`;
  if (run.open_tickets) return `Asks for ${run.open_tickets.map(({ name }) => name).join(", ")}`;
  if (run.waiting_on.length) return `Waiting on ${run.waiting_on.join(", ")}`;
  return run.error ?? Object.entries(run.labels).map((pair) => pair.join("=")).join("  ");
}

function noRuns(isFiltered) {
  if (isFiltered) {
    return empty("No runs match", "One that does will appear here.", h("a.button", { href: "#/runs" }, "All runs"));
  }
  const server = new URL(".", location.href).href.slice(0, -1);
  const command = h("code.command", `corbie run start flow.yaml --server ${server}`);
  return empty("No runs yet", "Put your token in CORBIE_TOKEN and start one. It will appear here.", command);
}
