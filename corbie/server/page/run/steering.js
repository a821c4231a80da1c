// What a person can do to a run: cancel, retry, send an event, answer a ticket.

import { request, runPath } from "../lib/api.js";
import { fill, h, reconcile } from "../lib/dom.js";
import { plural, shortId } from "../lib/format.js";
import { bodyWith } from "../lib/json.js";
import { runAddress } from "../lib/route.js";
import { actionButton, card, field, form, openDialog } from "../lib/widgets.js";
import { callout } from "./summary.js";

const TICKETS_SHOWN_MAX = 5;

export function runButton(run) {
  if (!run.ended) return h("button", { onclick: () => confirmCancel(run.id) }, "Cancel run");
  if (run.parent || run.status === "done") return null;
  const button = actionButton("button.primary", "Retry", async () => {
    const again = await request(runPath(run.id, "/retry"), { body: "{}" });
    location.hash = runAddress(again.id);
  });
  button.title = "Start a run that keeps the jobs which succeeded";
  return button;
}

function confirmCancel(id) {
  const cancel = async () => {
    await request(runPath(id, "/cancel"), { body: "{}" });
    dialog.close();
  };
  const warning = h("p", "Its jobs and child runs stop at once. What they have done is not undone.");
  const dialog = openDialog("Cancel this run?", form("form", cancel, warning, h("button.danger", "Stop the run")));
}

export function sendCard(run, nodes) {
  async function send({ event, data }) {
    await request(runPath(run.id, "/send"), { body: bodyWith({ event }, "data", data) });
    return `Sent ${event}.`;
  }
  const events = new Set(nodes.flatMap((node) => node.edges.map((edge) => edge.label)));
  const known = [...events].filter((name) => name !== "done" && name !== "failed");
  return card("Send an event", null,
    form("form.body", send,
      field("Event", "input", { name: "event", list: "events", required: true }),
      h("datalist", { id: "events" }, known.map((value) => h("option", { value }))),
      field("Data, as JSON", "input", { name: "data", placeholder: "null" }),
      h("button", "Send"),
    ),
  );
}

/** The open tickets of a run and of those below it. A form keeps its text while its ticket is open. */
export function makeTickets(id) {
  const [list, foot] = [h("div"), h("footer")];
  const element = callout("waiting", "Waiting for an answer", null, list, foot);
  element.hidden = true;
  function update(tickets) {
    element.hidden = !tickets.length;
    reconcile(list, tickets.slice(0, TICKETS_SHOWN_MAX), (ticket) => ticket.value, (ticket) => ticketForm(ticket, id));
    const left = tickets.length - TICKETS_SHOWN_MAX;
    fill(foot, left > 0 && `${plural(left, "more ticket")} will show as these are answered.`);
  }
  return { element, update };
}

function ticketForm({ run, name, value }, shownRun) {
  async function reply({ answer }) {
    await request(runPath(run, "/reply"), { body: bodyWith({ ticket: value }, "answer", answer) });
    return "Answered.";
  }
  const label = `Answer to ${name}, as JSON`;
  const input = h("input", { name: "answer", required: true, autocomplete: "off", placeholder: "Any JSON", "aria-label": label });
  const preset = (text) => h("button.quiet.mono", { type: "button", onclick: () => (input.value = text) }, text);
  const asker = run !== shownRun && childLink(run);
  return form("form.ticket", reply,
    h("div.line", h("span.name.mono", name), asker),
    h("div.answer", preset("true"), preset("false"), input, h("button.primary", "Answer")),
  );
}

/** Names the child by its ID, and by its title once that is known. */
function childLink(id) {
  const link = h("a", { href: runAddress(id) }, `child run ${shortId(id)}`);
  request(runPath(id)).then((child) => fill(link, child.title || child.machine), () => {});
  return link;
}
