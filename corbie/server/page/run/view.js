// One run. Its record streams in; the rest is read again only when the record has moved.

import { request, runPath } from "../lib/api.js";
import { h, refill, setTitle } from "../lib/dom.js";
import { writeJson } from "../lib/json.js";
import { follow, persist, rest } from "../lib/live.js";
import { remember, runAddress } from "../lib/route.js";
import { makeGraph } from "./graph.js";
import { openJob } from "./job.js";
import { makeLog } from "./log.js";
import { RunRecord, isOf } from "./record.js";
import { makeTickets, runButton, sendCard } from "./steering.js";
import { blobsCard, crumbs, failureCard, heading, runFacts, usedCard, valueCard } from "./summary.js";
import { makeTimeline } from "./timeline.js";

const DRAW_MS = 250;
const READ_MS = 600;
const QUIET_READ_MS = 10_000; // A child's record does not show what happens below it.

export async function showRun(page, { id: given, query, signal }) {
  const get = (path) => persist(signal, () => request(runPath(given, path), { signal }));
  let run = await get("");
  let [nodes, order] = await Promise.all([get("/nodes"), run.parent ? null : get("/order")]);
  let selected = query.get("node");
  let linkedJob = Number(query.get("job"));

  const record = new RunRecord(run.id);
  const graph = makeGraph(run.type, nodes, record, openNode);
  const timeline = makeTimeline(record, { selectNode, openJob: (job) => openJob(run.id, job, signal) });
  const log = makeLog(record, query, signal);
  const tickets = makeTickets(run.id);
  const [title, action, facts, failure, send, output, blobs, used] = Array.from({ length: 8 }, () => h("div.slot"));
  const input = order?.input != null && valueCard("Input", order.input, order.blobs);
  page.append(
    crumbs(run),
    h("div.heading", title, action),
    h("div.stack", facts, failure, tickets.element, graph.element,
      h("div.split", h("div.stack", timeline.element, log.element), h("div.stack", send, output, input, blobs, used)),
    ),
  );
  scrollTo(0, 0);

  function selectNode(name) {
    selected = name === selected ? null : name;
    remember({ node: selected });
    draw();
    timeline.element.scrollIntoView({ block: "nearest" });
  }

  /** A node of one job opens that job, or its child run. Any other narrows the timeline. */
  function openNode(name) {
    const jobs = record.jobs.filter((job) => isOf(job, name));
    if (jobs.length !== 1) selectNode(name);
    else if (jobs[0].child) location.hash = runAddress(jobs[0].child);
    else openJob(run.id, jobs[0], signal);
  }

  function draw() {
    const { ended } = run;
    setTitle(run.title || run.machine);
    refill(title, [run.status, run.title, run.waiting_on], () => heading(run));
    refill(action, [ended], () => runButton(run));
    refill(facts, [ended, writeJson(run.cost)], () => runFacts(run, order));
    refill(failure, [ended], () => run.status === "failed" && failureCard(run));
    refill(send, [ended], () => !ended && run.type === "statechart" && sendCard(run, nodes));
    refill(output, [ended], () => run.output !== null && valueCard("Output", run.output, run.blobs));
    refill(blobs, [record.blobs.size], () => record.blobs.size > 0 && blobsCard(record.blobs));
    refill(used, [run.used.length], () => usedCard(run.used));
    graph.update(nodes, selected);
    timeline.update(run, selected);
    log.update();
    const job = linkedJob && record.jobs.find(({ first }) => first === linkedJob);
    if (job) {
      linkedJob = null;
      openJob(run.id, job, signal);
    }
  }

  let [timer, isStale] = [null, false];
  function drawSoon() {
    timer ??= setTimeout(() => {
      timer = null;
      if (!signal.aborted) draw();
    }, record.totals.Everything ? DRAW_MS : 0);
  }

  function take(entries) {
    drawSoon();
    record.take(entries);
    isStale = true;
  }

  async function keepReading() {
    if (!run.ended) tickets.update(await get("/tickets"));
    for (let readAt = Date.now(); !run.ended; ) {
      await rest(signal, READ_MS, 3);
      if (record.runningJobs.length) drawSoon();
      if (!isStale && Date.now() - readAt < QUIET_READ_MS) continue;
      [isStale, readAt] = [false, Date.now()];
      run = await get(""); // First: if it has ended, what follows is final.
      nodes = await get("/nodes");
      tickets.update(run.ended ? [] : await get("/tickets"));
      draw();
    }
  }

  draw();
  await Promise.all([follow(signal, run.id, take), keepReading()]);
}
