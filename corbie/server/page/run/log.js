// The record as text: logs, emits or everything, following its end.

import { readRecord } from "../lib/api.js";
import { h, reconcile, refill, save } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { writeJson } from "../lib/json.js";
import { persist } from "../lib/live.js";
import { remember } from "../lib/route.js";
import { actionButton, card, choices } from "../lib/widgets.js";
import { lineView } from "./lines.js";

const LINES_AT_ONCE = 200;
const PAGE_ENTRIES = 1000;

export function makeLog(record, query, signal) {
  const names = Object.keys(record.lines);
  let chosen = names.find((name) => name === query.get("record")) ?? names[0];
  let shownMax = LINES_AT_ONCE;
  const search = h("input.small", { type: "search", placeholder: "Find", "aria-label": "Find in the record", oninput: update });
  const lines = h("div");
  const scroller = h("div.entries", { tabindex: 0, role: "group", "aria-label": "Entries" }, lines);
  const foot = h("footer");

  function choose(name) {
    chosen = name;
    remember({ record: name });
    update();
  }

  function showEarlier() {
    shownMax += LINES_AT_ONCE;
    update();
    scroller.scrollTop = 0;
  }

  function update() {
    const kept = record.lines[chosen];
    const wanted = search.value.toLowerCase();
    const found = kept.filter((line) => `${line.job} ${line.text}`.toLowerCase().includes(wanted));
    const shown = found.slice(-shownMax);
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 30;
    reconcile(lines, shown, (line) => line.number, (line) => lineView(line, record.id));
    scroller.hidden = !shown.length;
    if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;

    const total = record.totals[chosen];
    let note = total > shown.length && `The last ${count(shown.length)} of ${count(total)}.`;
    if (wanted) note = `${count(found.length)} found in the last ${count(kept.length)}.`;
    if (!total) note = `No ${chosen === "Everything" ? "entries" : chosen.toLowerCase()}.`;
    const earlier = found.length > shown.length && h("button.more", { onclick: showEarlier }, "Show earlier");
    refill(foot, [note], () => [note, earlier]);
  }

  async function download() {
    const pages = [];
    for (let after = 0; ; ) {
      const entries = await persist(signal, () => readRecord(record.id, after, PAGE_ENTRIES, signal));
      if (!entries.length) return save(pages, `${record.id}.jsonl`);
      pages.push(new Blob(entries.map((entry) => `${writeJson(entry)}\n`)));
      after = entries.at(-1).number;
    }
  }

  const tools = [search, choices(names, chosen, choose), actionButton("button.quiet.small", "Download", download)];
  return { element: card("Record", tools, scroller, foot), update };
}
