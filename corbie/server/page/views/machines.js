// Registered machines, and starting one.

import { request } from "../lib/api.js";
import { h, setTitle } from "../lib/dom.js";
import { ticking } from "../lib/format.js";
import { bodyWith, writeJson } from "../lib/json.js";
import { persist } from "../lib/live.js";
import { address, runAddress } from "../lib/route.js";
import { empty, field, form, openDialog } from "../lib/widgets.js";

const BLANKS = new Map([
  ["string", ""], ["number", 0], ["integer", 0], ["boolean", false],
  ["list", []], ["array", []], ["map", {}], ["object", {}],
]);

export async function showMachines(page, { signal }) {
  setTitle("Machines");
  page.append(h("h1", "Machines"));
  const machines = await persist(signal, () => request("/machines", { signal }));
  const advice = "Register one with corbie machine put. Then you can start it from here.";
  page.append(h("div.card", machines.length ? machines.map(row) : empty("No machines yet", advice)));
}

function row(machine) {
  const { name, type, description, updated } = machine;
  return h("div.machine",
    h("div",
      h("div.line", h("span.name", name), h("span.dim", `${type}, registered `, ticking("ago", updated))),
      description && h("div.line.note", description),
    ),
    h("a.button.quiet", { href: address("runs", { find: `corbie.machine=${name}` }) }, "Runs"),
    h("button", { onclick: () => askForInput(machine), "aria-label": `Start ${name}` }, "Start…"),
  );
}

function askForInput({ name, description, input: shape }) {
  async function start({ input }) {
    const run = await request("/runs", { body: bodyWith({ machine: name }, "input", input) });
    location.hash = runAddress(run.id);
  }
  const input = field("Input, as JSON", "textarea", { name: "input", rows: 8, autofocus: true }, outline(shape));
  openDialog(`Start ${name}`, description && h("p.dim", description), form("form", start, input, h("button.primary", "Start")));
}

/** An input to begin from: each name that is required or has a default. */
function outline(shape) {
  const pairs = shape?.type === "object" ? schemaPairs(shape) : shortPairs(shape ?? {});
  return writeJson(Object.fromEntries(pairs), 2);
}

function shortPairs(shape) {
  const required = Object.entries(shape).filter(([, word]) => !word.endsWith("?"));
  return required.map(([name, word]) => [name, BLANKS.get(word) ?? null]);
}

function schemaPairs({ properties = {}, required = [] }) {
  return Object.entries(properties)
    .filter(([name, part]) => part.default !== undefined || required.includes(name))
    .map(([name, part]) => [name, part.default ?? BLANKS.get(part.type) ?? null]);
}
