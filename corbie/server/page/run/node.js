// What one box of the graph says.

import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { mark, toneOf } from "../lib/widgets.js";
import { progressText } from "./lines.js";

const IDLE_TEXTS = { state: "not reached", final: "final", tool: "not called" };

/** A node's colour, its words, and the shares of its meter that are done and failed. */
export function faceOf({ kind, machine, progress }, runningJobs) {
  const { status, done, failed, total } = progress;
  const isIdle = status === "waiting";
  const face = { tone: isIdle ? "idle" : toneOf(status), text: status, failed: 0, good: null, bad: 0 };
  const told = runningJobs[0]?.progress;
  if (isIdle) {
    face.text = IDLE_TEXTS[kind] ?? "not started";
  } else if (total && kind === "each") {
    const text = `${count(done)} of ${count(total)}`;
    Object.assign(face, { text, failed, good: done / total, bad: failed / total });
  } else if (total) {
    Object.assign(face, { text: plural(total, kind === "turn" ? "turn" : "call"), failed });
  } else if (told) {
    face.text = progressText(told);
    face.good = told.total ? Number(told.done) / Number(told.total) : null;
  }
  if (machine && !total && !isIdle) face.text += ", child";
  return face;
}

export function nodeContent(name, { tone, text, failed, good, bad }, loops) {
  const part = (partTone, share) => h("i", { "data-tone": partTone, style: { "--share": share } });
  return [
    h("span.title", mark(tone), h("span.mono", name)),
    h("span.state", text, failed > 0 && h("span.toned", { "data-tone": "bad" }, ` · ${count(failed)} failed`)),
    loops.map((loop) => h("span.state.mono", loop)),
    good !== null && h("span.meter", part(tone === "busy" ? "busy" : "good", good), part("bad", bad)),
  ];
}
