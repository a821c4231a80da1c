// Addresses have the form #/section/id?query.

export function currentRoute() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const [, section, id] = path.split("/");
  return { section: section || "runs", id, query: new URLSearchParams(query.join("?")) };
}

/** An address. Parameters without a value are left out. */
export function address(path, parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return `#/${path}${query && `?${query}`}`;
}

export const runAddress = (id) => address(`runs/${encodeURIComponent(id)}`);

/** Note a choice within the view in the address, so that a link or a reload keeps it. */
export function remember(parameters) {
  const { section, id, query } = currentRoute();
  const all = { ...Object.fromEntries(query), ...parameters };
  history.replaceState(null, "", address(`${section}/${id}`, all));
}
