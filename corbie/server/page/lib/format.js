// Numbers and times, as people read them.

import { h } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", compactDisplay: "long" });
const grouped = new Intl.NumberFormat("en");
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (number) => grouped.format(number);
export const roughly = (number) => (number < 1e6 ? grouped : compact).format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const dateTime = (time) => calendar.format(new Date(time));
export const timeOfDay = (ms) => `${clock.format(ms)}.${String(ms % 1000).padStart(3, "0")}`;
export const shortId = (id) => id.slice(-6);

export function duration(milliseconds) {
  const ms = Math.max(Number(milliseconds), 0);
  if (ms < 999.5) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 2 : 1))}s`;
  const s = Math.round(ms / 1000);
  const parts = [[s / 86_400, "d"], [(s / 3600) % 24, "h"], [(s / 60) % 60, "m"], [s % 60, "s"]];
  const first = parts.findIndex(([number]) => number >= 1);
  const shown = parts.slice(first, first + 2).filter(([number]) => number >= 1);
  return shown.map(([number, unit]) => Math.floor(number) + unit).join(" ");
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Number(bytes) || 1) / 10), 4);
  const number = Number((Number(bytes) / 1024 ** power).toFixed(1));
  return `${number} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** At most `most` characters. The result is a copy, since a slice keeps the whole text alive. */
export function clip(text, most) {
  return text.length > most ? `${structuredClone(text.slice(0, most))}…` : text;
}

const TICKERS = {
  ago: (ms) => (ms < 60_000 ? "just now" : `${duration(ms).split(" ")[0]} ago`),
  elapsed: (ms) => (ms < 1000 ? "0s" : duration(ms - (ms % 1000))),
};

/** A time that keeps itself current, in one of the forms of `TICKERS`. */
export function ticking(form, time) {
  const datetime = new Date(time).toISOString();
  return update(h("time", { datetime, title: dateTime(time), "data-form": form }));
}

export function tick() {
  document.querySelectorAll("time[data-form]").forEach(update);
}

function update(element) {
  const text = TICKERS[element.dataset.form](Date.now() - Date.parse(element.dateTime));
  if (element.textContent !== text) element.textContent = text;
  return element;
}

export function runDuration({ started, ended }) {
  return ended ? duration(Date.parse(ended) - Date.parse(started)) : ticking("elapsed", started);
}
