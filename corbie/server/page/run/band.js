// Many jobs as one strip along time, with the share that failed rising from its foot.

import { h } from "../lib/dom.js";
import { toneOf } from "../lib/widgets.js";

const SLICES = 120;
const GROUNDS = ["kept", "stopped", "good", "busy"]; // A later one covers an earlier.

export const hasFailed = (job) => ["bad", "refused"].includes(toneOf(job.status));

export function band(jobs, startMs, spanMs) {
  const sliceMs = spanMs / SLICES;
  const sliceOf = (ms) => Math.min(Math.max(Math.floor((ms - startMs) / sliceMs), 0), SLICES - 1);
  const slices = Array.from({ length: SLICES }, () => ({ ground: -1, jobs: 0, failed: 0 }));
  for (const job of jobs) {
    const [ground, failed] = [GROUNDS.indexOf(toneOf(job.status)), Number(hasFailed(job))];
    for (const slice of slices.slice(sliceOf(job.startMs), sliceOf(job.endMs ?? Infinity) + 1)) {
      slice.ground = Math.max(slice.ground, ground);
      slice.jobs += 1;
      slice.failed += failed;
    }
  }
  const bar = (tone, from, to, share) =>
    h("i", { "data-tone": tone, style: { "--from": from * sliceMs, "--to": to * sliceMs, "--share": share } });
  const bars = [];
  for (let from = 0, to = 1; from < SLICES; to++) {
    const { ground } = slices[from];
    if (slices[to]?.ground === ground) continue;
    if (ground >= 0) bars.push(bar(GROUNDS[ground], from, to, 1));
    from = to;
  }
  return [bars, slices.map(({ failed, jobs }, at) => failed > 0 && bar("bad", at, at + 1, failed / jobs))];
}
