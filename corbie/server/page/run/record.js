// What the page keeps of a run's record. Every part is bounded; the rest is fetched when asked for.

import { blobsIn } from "../lib/value.js";
import { lineOf } from "./lines.js";

const JOBS_MAX = 50_000;
const LINES_MAX = 2000; // In each list.
const BLOBS_MAX = 100;
const LIST_OF_KIND = { log: "Logs", emit: "Emits" };

/** One of a state's named jobs is of two nodes: the state, and its own. */
export const isOf = (job, node) => job.node === node || job.stem === node;

export class RunRecord {
  /** The run's own jobs, in the order of their start. `first` and `last` are entries' numbers. */
  jobs = [];
  droppedJobs = 0;
  lines = { Logs: [], Emits: [], Everything: [] };
  totals = { Logs: 0, Emits: 0, Everything: 0 };
  blobs = new Map();
  /** For each state, the transitions taken while it was the innermost, as "event target". */
  moves = new Map();
  lastMs = 0;
  #open = new Map();

  constructor(id) {
    this.id = id;
  }

  take(entries) {
    for (const entry of entries) {
      this.lastMs = entry.at_ms;
      this.#keepLine(entry);
      for (const blob of blobsIn(entry.fields, entry.blobs)) {
        if (this.blobs.size < BLOBS_MAX && !this.blobs.has(blob.$blob)) {
          this.blobs.set(blob.$blob, { blob, job: entry.fields.job });
        }
      }
      if (entry.run === this.id) this.#takeOwn(entry);
    }
    for (const list of Object.values(this.lines)) list.splice(0, list.length - LINES_MAX);
    if (this.jobs.length > JOBS_MAX) this.#dropJobs(JOBS_MAX / 10);
  }

  get runningJobs() {
    return [...this.#open.values()];
  }

  #keepLine(entry) {
    const line = lineOf(entry);
    for (const name of ["Everything", LIST_OF_KIND[entry.kind]].filter(Boolean)) {
      this.lines[name].push(line);
      this.totals[name] += 1;
    }
  }

  #takeOwn(entry) {
    const { kind, fields } = entry;
    const job = this.#open.get(fields.job);
    if (kind === "job_started") {
      if (job) this.#end(job, entry, "interrupted"); // The server stopped while it ran.
      this.#start(entry);
    } else if (kind === "job_ended" || kind === "unstarted") {
      this.#end(job ?? this.#start(entry), entry, fields.status ?? "error");
    } else if (kind === "run_ended") {
      for (const each of this.runningJobs) this.#end(each, entry, "cancelled");
    } else if (kind === "transition") {
      const moves = this.moves.get(fields.state) ?? new Set();
      this.moves.set(fields.state, moves.add(`${fields.event} ${fields.to}`));
    } else if (job) {
      job.last = entry.number;
      if (kind === "progress") job.progress = fields;
    }
  }

  #start({ number, at_ms, fields }) {
    const [stem] = fields.job.split(/[.#@]/);
    const job = {
      name: fields.job,
      stem,
      node: fields.node ?? stem,
      child: fields.child,
      status: fields.kept ? "kept" : "running",
      startMs: at_ms,
      endMs: null,
      first: number,
      last: number,
      progress: null,
    };
    this.jobs.push(job);
    this.#open.set(job.name, job);
    return job;
  }

  #end(job, entry, status) {
    this.#open.delete(job.name);
    job.endMs = entry.at_ms;
    if (entry.kind !== "job_started") job.last = entry.number;
    if (job.status !== "kept") job.status = status;
  }

  #dropJobs(most) {
    const before = this.jobs.length;
    this.jobs = this.jobs.filter((job, index) => index >= most || job.endMs === null);
    this.droppedJobs += before - this.jobs.length;
  }
}
