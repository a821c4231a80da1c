// How one entry of a record reads.

import { readRecord } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clip, count, duration, shortId, timeOfDay } from "../lib/format.js";
import { writeJson } from "../lib/json.js";
import { runAddress } from "../lib/route.js";
import { valueView } from "../lib/value.js";
import { actionButton, toneOf } from "../lib/widgets.js";

const LINE_CHARACTERS_MAX = 400;

export function progressText({ done, total }) {
  return total === null ? count(done) : `${count(done)} of ${count(total)}`;
}

/** A small stand-in for an entry. With `hasMore`, the entry holds more than its text says. */
export function lineOf(entry) {
  const { number, run, at_ms, kind, fields } = entry;
  const whole = textOf(entry);
  const text = clip(whole, LINE_CHARACTERS_MAX);
  const tone = fields.error ? toneOf(fields.status ?? "error") : null;
  const hasMore = text !== whole || Boolean(entry.blobs);
  return { number, run, at_ms, kind, job: fields.job ?? "", text, tone, hasMore };
}

function textOf({ kind, fields }) {
  const why = fields.error ? `: ${fields.error}` : "";
  switch (kind) {
    case "log":
      return fields.level ? `${fields.level}: ${fields.text}` : fields.text;
    case "emit":
      return `emit ${fields.name}: ${writeJson(fields.value)}`;
    case "progress":
      return `progress ${progressText(fields)}`;
    case "run_started":
      return `${fields.machine} started`;
    case "run_ended":
      return `run ${fields.status}${why}`;
    case "job_started":
      return fields.kept ? "kept from the earlier run" : "started";
    case "job_ended":
      return fields.status + ("time_ms" in fields ? ` in ${duration(fields.time_ms)}` : "") + why;
    case "restart":
      return `restarts in ${duration(fields.delay_ms)}`;
    case "transition":
      return `${fields.state} → ${fields.to}, on ${fields.event}`;
    default: {
      const pairs = Object.entries(fields).filter(([name]) => name !== "job");
      const shown = pairs.map(([name, value]) => `${name}=${writeJson(value)}`);
      return [kind.replaceAll("_", " "), ...shown].join(" ");
    }
  }
}

/** A line of a run below `shownRun` links to that run. */
export function lineView(line, shownRun) {
  const text = h("span.said", { "data-tone": line.tone }, line.text);
  const showWhole = async () => {
    const [entry] = await readRecord(line.run, line.number - 1, 1);
    if (entry?.number !== line.number) throw new Error("The server no longer keeps this entry.");
    text.replaceChildren(valueView(line.kind === "log" ? entry.fields.text : entry.fields, entry.blobs));
  };
  if (line.hasMore) text.append(actionButton("button.more", "Show all", showWhole));
  const child = line.run !== shownRun && h("a", { href: runAddress(line.run) }, shortId(line.run));
  return h("div.entry", { "data-kind": line.kind },
    h("span.dim", timeOfDay(line.at_ms)),
    h("span.who", { title: line.job }, child, child && " ", line.job),
    text,
  );
}
