// The small parts that several views share.

import { h, svg } from "./dom.js";

const TONES = {
  done: "good", ok: "good",
  failed: "bad", error: "bad", timeout: "bad",
  denied: "refused",
  running: "busy", active: "busy",
  waiting: "waiting",
  kept: "kept",
};
const MARKS = {
  good: "M5 8.2l2.1 2.1L11 6",
  kept: "M5 8.2l2.1 2.1L11 6",
  bad: "M5.7 5.7l4.6 4.6m0-4.6l-4.6 4.6",
  refused: "M3.6 12.4l8.8-8.8",
  busy: "M8 1.5A6.5 6.5 0 0 1 14.5 8",
  waiting: "M8 4.8V8l2.2 1.4",
  stopped: "M5.3 8h5.4",
  idle: "",
};

/** Which colour and mark a status has. */
export const toneOf = (status) => TONES[status] ?? "stopped";

/** A run's status, or the kind of its failure where that says more. */
export const statusOf = (run) => (run.failure && run.failure !== "error" ? run.failure : run.status);

export function mark(tone) {
  const attributes = { viewBox: "0 0 16 16", "data-tone": tone, "aria-hidden": "true" };
  return svg("svg.mark", attributes, svg("circle", { cx: 8, cy: 8, r: 6.5 }), svg("path", { d: MARKS[tone] }));
}

export function badge(status) {
  return h("span.badge", { "data-tone": toneOf(status) }, mark(toneOf(status)), status);
}

export function card(title, tools, ...body) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), tools), body);
}

export function empty(heading, text, ...more) {
  return h("div.empty", h("h2", heading), h("p", text), more);
}

/** A row of names, each above its value. Those without a value are left out. */
export function facts(values) {
  const shown = Object.entries(values).filter(([, value]) => value);
  return h("dl.facts", shown.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

/** Buttons of which one is pressed. */
export function choices(names, chosen, choose) {
  const press = (name) => buttons.forEach((each) => (each.ariaPressed = each.textContent === name));
  const buttons = names.map((name) => h("button", { onclick: () => (press(name), choose(name)) }, name));
  press(chosen);
  return h("div.choices", { role: "group" }, buttons);
}

/** A button for work that may fail. It says why in a dialog. */
export function actionButton(selector, label, action) {
  const button = h(selector, { type: "button", onclick: () => attempt(button, action, report) }, label);
  const report = (message) => openDialog("That did not work", h("p.problem", message));
  return button;
}

/** A form that says in place why `action` failed, or else what `action` gives. */
export function form(selector, action, ...fields) {
  const outcome = h("p.outcome", { role: "status" });
  const say = (text, isProblem) => {
    outcome.textContent = text ?? "";
    outcome.classList.toggle("problem", isProblem);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    say("", false);
    const submit = async () => say(await action(Object.fromEntries(new FormData(element))), false);
    attempt(element, submit, (message) => say(message, true));
  };
  const element = h(selector, { onsubmit }, fields, outcome);
  return element;
}

async function attempt(element, action, report) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    if (element.isConnected) report(error.message);
  } finally {
    element.ariaBusy = null;
  }
}

export function field(label, selector, attributes, ...content) {
  const control = h(selector, { autocomplete: "off", spellcheck: "false", ...attributes }, content);
  return h("label.field", h("span", label), control);
}

export function copyButton(what, text, label = "Copy") {
  const button = actionButton("button.quiet.small", label, async () => {
    if (!navigator.clipboard) throw new Error("A browser copies only from a page served by HTTPS.");
    await navigator.clipboard.writeText(text());
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1500);
  });
  button.ariaLabel = `Copy ${what}`;
  return button;
}

/** A dialog over the view. It goes when it is closed, or with the view. */
export function openDialog(title, ...body) {
  const close = h("button.quiet.small", { onclick: () => dialog.close() }, "Close");
  const attributes = { "aria-label": title, closedby: "any", onclose: () => dialog.remove() };
  const dialog = h("dialog", attributes, h("header", h("h2", title), close), h("div.body", body));
  document.querySelector(".page").append(dialog);
  dialog.showModal();
  return dialog;
}
