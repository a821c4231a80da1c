// The three steps of a layered drawing: a column for each box, an order in each column, a height.

const SWEEPS = 6;

/** Each name's column. Pairs point rightwards, but for those that close a loop. */
export function rank(names, pairs) {
  const leaving = Map.groupBy(pairs, ([from]) => from);
  const targets = (name) => (leaving.get(name) ?? []).map(([, to]) => to);
  const [seen, order] = [new Set(), []];
  function visit(name) {
    if (seen.has(name)) return;
    seen.add(name);
    targets(name).forEach(visit);
    order.unshift(name);
  }
  names.forEach(visit);
  const ranks = new Map(names.map((name) => [name, 0]));
  const settled = new Set();
  for (const name of order) {
    settled.add(name);
    for (const to of targets(name).filter((each) => !settled.has(each))) {
      ranks.set(to, Math.max(ranks.get(to), ranks.get(name) + 1));
    }
  }
  return ranks;
}

/**
 * Give each cell of each column its `y`, from 0, and give the height of the whole.
 * A cell has a `height`, a `margin` above and below, and its neighbours in `before` and `after`.
 */
export function place(columns) {
  for (const column of columns) settle(column, () => 0);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const [side, ordered] = sweep % 2 ? ["after", columns.toReversed()] : ["before", columns];
    for (const column of ordered) {
      const wish = (cell) => mean(cell[side].map(middle)) ?? middle(cell);
      column.sort((a, b) => wish(a) - wish(b));
      settle(column, wish);
    }
  }
  const cells = columns.flat();
  const top = cells.reduce((least, cell) => Math.min(least, cell.y), Infinity);
  for (const cell of cells) cell.y = Math.round(cell.y - top);
  return cells.reduce((most, cell) => Math.max(most, cell.y + cell.height), 0);
}

export const middle = (cell) => cell.y + cell.height / 2;

function mean(numbers) {
  return numbers.length ? numbers.reduce((sum, number) => sum + number) / numbers.length : null;
}

/** Put each cell's middle as near its wish as it can be. Cells that would overlap move as a group. */
function settle(column, wish) {
  const groups = [];
  let stacked = 0;
  for (const cell of column) {
    const y = stacked + cell.margin;
    stacked = y + cell.height + cell.margin;
    const group = { members: [[cell, y]], pull: wish(cell) - cell.height / 2 - y };
    while (groups.length && shift(groups.at(-1)) > shift(group)) {
      const above = groups.pop();
      group.members = [...above.members, ...group.members];
      group.pull += above.pull;
    }
    groups.push(group);
  }
  for (const group of groups) for (const [cell, y] of group.members) cell.y = y + shift(group);
}

const shift = (group) => group.pull / group.members.length;
