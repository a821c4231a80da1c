// A run's jobs along time. Only the rows in sight exist, and a node of many jobs is one row.

import { fill, h, reconcile, refill, setStyle } from "../lib/dom.js";
import { count, duration, plural, ticking } from "../lib/format.js";
import { card, choices, mark, toneOf } from "../lib/widgets.js";
import { band, hasFailed } from "./band.js";
import { progressText } from "./lines.js";
import { isOf } from "./record.js";

const ROW_PX = 30;
const ROWS_IN_SIGHT = 14;
const ROWS_SPARE = 6;
const UNFOLDED_JOBS_MAX = 12;
const TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];

const FILTERS = { All: () => true, Running: (job) => job.endMs === null, Failed: hasFailed };

export function makeTimeline(record, { selectNode, openJob }) {
  let [run, node, filter, rows] = [null, null, "All", []];
  let [startMs, spanMs] = [0, 1];
  const axis = h("div.track", { "aria-hidden": "true" });
  const total = h("span");
  const sheet = h("div.sheet");
  const scroller = h("div.rows", { onscroll: drawRows, style: { "max-height": `${ROWS_IN_SIGHT * ROW_PX}px` } }, sheet);
  const body = h("div.timeline", { style: { "--row": `${ROW_PX}px` } }, h("div.axis", total, axis), scroller);
  const chip = h("span");
  const foot = h("footer");

  function choose(name) {
    filter = name;
    scroller.scrollTop = 0;
    update(run, node);
  }

  function update(latestRun, selectedNode) {
    if (selectedNode !== node) scroller.scrollTop = 0;
    [run, node] = [latestRun, selectedNode];
    startMs = record.droppedJobs ? record.jobs[0].startMs : Date.parse(run.started);
    const isBusy = !run.ended && record.runningJobs.length > 0;
    spanMs = Math.max(record.lastMs, isBusy ? Date.now() : 0, startMs + 1) - startMs;
    const jobs = record.jobs.filter((job) => (!node || isOf(job, node)) && FILTERS[filter](job));
    rows = node || filter !== "All" ? jobs : folded(jobs);

    body.hidden = !jobs.length;
    total.textContent = plural(jobs.length, "job");
    setStyle(body, { "--span": spanMs });
    setStyle(sheet, { height: `${rows.length * ROW_PX}px` });
    fill(axis, ticks(spanMs).map((ms) => h("span", { style: { "--from": ms } }, ms ? duration(ms) : "0")));
    refill(chip, [node], () => node && h("button.chip", { onclick: () => selectNode(null), title: "Show every job" }, node));
    fill(foot,
      !jobs.length && (record.jobs.length ? "No jobs match. " : "No jobs have started. "),
      record.droppedJobs > 0 && `The first ${count(record.droppedJobs)} jobs are left out. The record's download has them.`,
    );
    drawRows();
  }

  function drawRows() {
    const first = Math.max(Math.floor(scroller.scrollTop / ROW_PX) - ROWS_SPARE, 0);
    const near = rows.slice(first, first + ROWS_IN_SIGHT + 2 * ROWS_SPARE);
    const keyOf = (row) => (row.jobs ? row.node : row.first);
    const make = (row) => row.jobs
      ? h("button.row.fold", { onclick: () => selectNode(row.node) })
      : h("button.row", { onclick: () => openJob(row) });
    reconcile(sheet, near, keyOf, make, (element, row) => {
      setStyle(element, { top: `${(first + near.indexOf(row)) * ROW_PX}px` });
      const key = row.jobs ? [record.totals.Everything, spanMs] : [startMs, row.last, row.status];
      refill(element, key, () => (row.jobs ? foldCells(element, row) : jobCells(element, row)));
    });
  }

  function jobCells(element, job) {
    const { name, status, progress, endMs } = job;
    const note = (endMs === null && progress && progressText(progress)) || noteOf(job);
    const style = { "--from": job.startMs - startMs, "--to": endMs === null ? "var(--span)" : endMs - startMs };
    element.title = element.ariaLabel = `${name}, ${status}`;
    return [
      h("span.label", mark(toneOf(status)), h("span.mono", name), h("span.dim", note)),
      h("span.track", h("i", { "data-tone": toneOf(status), style })),
      h("span.dim", endMs === null ? ticking("elapsed", job.startMs) : duration(endMs - job.startMs)),
    ];
  }

  function foldCells(element, { node: name, jobs }) {
    const failed = jobs.filter(hasFailed).length;
    const endMs = jobs.reduce((most, job) => Math.max(most, job.endMs ?? startMs + spanMs), 0);
    element.title = element.ariaLabel = `${name}, ${plural(jobs.length, "job")}, ${count(failed)} failed`;
    return [
      h("span.label", h("span.mono", name), h("span.dim", `× ${count(jobs.length)}`),
        failed > 0 && h("span.toned", { "data-tone": "bad" }, `${count(failed)} failed`)),
      h("span.track", band(jobs, startMs, spanMs)),
      h("span.dim", duration(endMs - jobs[0].startMs)),
    ];
  }

  const tools = [chip, choices(Object.keys(FILTERS), filter, choose)];
  return { element: card("Timeline", tools, body, foot), update };
}

function noteOf({ name, status, child }) {
  const isPlain = status === "ok" || status === "running";
  return [name.includes("@") && "restart", child && "child", !isPlain && status].filter(Boolean).join(", ");
}

/** The jobs, with those of each crowded node gathered where the first of them was. */
function folded(jobs) {
  const byNode = Map.groupBy(jobs, (job) => job.node);
  return jobs.flatMap((job) => {
    const all = byNode.get(job.node);
    if (all.length <= UNFOLDED_JOBS_MAX) return job;
    return job === all[0] ? { node: job.node, jobs: all } : [];
  });
}

/** Up to five round times. */
function ticks(spanMs) {
  const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...TICK_STEPS_S.map((s) => s * 1000)];
  const step = steps.find((ms) => spanMs / ms <= 5) ?? Math.ceil(spanMs / 5 / 86_400_000) * 86_400_000;
  return Array.from({ length: Math.ceil(spanMs / step) }, (_, index) => index * step);
}
