// Building elements. Data only ever becomes a text node or an attribute's value.

/** `h("a.button", { href }, "Text")`. The attributes are optional; `onclick` and its like listen. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function build(element, classes, rest) {
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") setStyle(element, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

export function setStyle(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
}

/** Replace an element's children. Lists are flattened, and null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const keys = new WeakMap();

/**
 * Make one child for each item, then `refresh` it. A child whose key stays is kept, so its focus,
 * its typed text and a click under way survive.
 */
export function reconcile(parent, items, keyOf, make, refresh) {
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  for (const child of [...parent.children]) if (!wanted.has(keys.get(child))) child.remove();
  const kept = new Map([...parent.children].map((child) => [keys.get(child), child]));
  let next = parent.firstChild;
  for (const [key, item] of wanted) {
    const child = kept.get(key) ?? make(item);
    keys.set(child, key);
    refresh?.(child, item);
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** Fill an element again, but only if `key` differs from the last time. */
export function refill(element, key, make) {
  const text = key.join("\n");
  if (element.shownKey === text) return;
  element.shownKey = text;
  fill(element, make());
}

export function setTitle(text) {
  document.title = `${text} · Corbie`;
}

/** Save contents as a file of plain bytes, which no browser opens as a page. */
export function save(parts, name) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
