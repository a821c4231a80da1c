// Any value as a tree that opens bit by bit, with each blob as a download.

import { send } from "./api.js";
import { h, save } from "./dom.js";
import { count, plural, size } from "./format.js";
import { writeJson } from "./json.js";
import { actionButton } from "./widgets.js";

const ITEMS_AT_ONCE = 50;
const CHARACTERS_AT_ONCE = 4000;
const OPEN_LINES_MAX = 40;
const ENDINGS = /^(?:text|image|application)\/(csv|json|xml|yaml|pdf|png|jpeg|gif|webp|zip)\b/;

/** `places` says which parts are blobs, since data may look like one. */
export function valueView(value, places) {
  if (typeof value === "string") return h("div.value", longText(value));
  return h("div.value", part(null, value, places, { lines: OPEN_LINES_MAX }));
}

export const valueText = (value) => (typeof value === "string" ? value : writeJson(value, 2));

export function* blobsIn(value, places) {
  if (places === true) yield value;
  else for (const [key, below] of Object.entries(places ?? {})) yield* blobsIn(value[key], below);
}

export function blobButton(blob) {
  const ending = blob.type.startsWith("text/plain") ? "txt" : (ENDINGS.exec(blob.type)?.[1] ?? "bin");
  const label = [h("span", blob.type), h("span.dim", size(blob.size))];
  const button = actionButton("button.blob", label, async () => {
    const response = await send(`/blobs/${encodeURIComponent(blob.$blob)}`);
    save([await response.blob()], `${blob.$blob.slice(0, 12)}.${ending}`);
  });
  button.title = `Download ${blob.$blob}`;
  return button;
}

export function longText(text, from = 0) {
  const to = Math.max(2 * from, CHARACTERS_AT_ONCE);
  const rest = more(text.length - to, "characters", () => longText(text, to));
  return h("span", text.slice(from, to), rest);
}

function part(name, value, places, room) {
  const key = name !== null && h("span.key", longText(name), ": ");
  if (places === true) return h("div", key, blobButton(value));
  if (typeof value === "string") return h("div", key, h("span.text", longText(writeJson(value))));
  const names = value && typeof value === "object" ? Object.keys(value) : [];
  if (!names.length) return h("div", key, h("span.atom", writeJson(value)));

  const items = (from) => {
    const to = from + ITEMS_AT_ONCE;
    const below = (each) => (places && Object.hasOwn(places, each) ? places[each] : null);
    const parts = names.slice(from, to).map((each) => part(each, value[each], below(each), room));
    return h("div", parts, more(names.length - to, "more", () => items(to)));
  };
  const open = (room.lines -= names.length) >= 0;
  if (name === null && !Array.isArray(value)) return items(0);
  const summary = h("span.dim", plural(names.length, Array.isArray(value) ? "item" : "field"));
  const ontoggle = () => details.children.length === 1 && details.append(items(0));
  const details = h("details", { open: open || name === null, ontoggle }, h("summary", key, summary));
  if (details.open) ontoggle();
  return details;
}

function more(left, noun, make) {
  const onclick = (event) => event.currentTarget.replaceWith(make());
  return left > 0 && h("button.more", { onclick }, `… ${count(left)} ${noun}`);
}
