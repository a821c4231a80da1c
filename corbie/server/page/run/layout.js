// Where a graph's boxes and arrows go, from left to right.
//
// The members of each holder (the machine, or a state with states in it) are laid out apart. An
// arrow that leaves a holder is cut at its border, so each holder routes only its own stretch, a
// *link*. Boxes stand in the odd columns. The even ones carry labels and the bends of arrows.

import { middle, place, rank } from "./layers.js";

const GAP_PX = 24;
const PAD_PX = 14;
const PORT_GAP_PX = 12;
const LANE_PX = 18;

/**
 * A box has `parent` (a box or null), `width` and `height`; a holder's are those of its heading.
 * An arrow has `from` and `to`, neither inside the other, and `labelWidth`.
 * Sets each box's place and size, and each arrow's `points` and `labelAt`. Gives the whole's size.
 */
export function layOut(boxes, arrows) {
  const members = Map.groupBy(boxes, (box) => box.parent);
  for (const arrow of arrows) arrow.points = [];

  /** `crossing` are the links that come through the holder's border; that end of them is null. */
  function arrange(holder, crossing) {
    const own = members.get(holder);
    const memberOf = (box) => box && (box.parent === holder ? box : memberOf(box.parent));
    const ends = ({ from, to }) => [memberOf(from), memberOf(to)];
    const inner = arrows.filter((arrow) => ends(arrow).every(Boolean) && new Set(ends(arrow)).size > 1);
    const ranks = rank(own, inner.map(ends));
    const links = [...crossing];
    for (const arrow of inner) {
      arrow.isBackwards = ranks.get(memberOf(arrow.from)) > ranks.get(memberOf(arrow.to));
      const [left, right] = arrow.isBackwards ? [arrow.to, arrow.from] : [arrow.from, arrow.to];
      links.push({ arrow, left, right, isOutermost: true });
    }

    const columns = Array.from({ length: 2 * Math.max(...ranks.values()) + 3 }, () => []);
    const cells = new Map();
    for (const box of own) {
      const isInside = (end) => end !== box && memberOf(end) === box;
      const below = [
        ...links.filter(({ left }) => isInside(left)).map(({ arrow, left }) => ({ arrow, left, right: null })),
        ...links.filter(({ right }) => isInside(right)).map(({ arrow, right }) => ({ arrow, left: null, right })),
      ];
      const inside = members.has(box) ? arrange(box, below) : null;
      const width = Math.max(box.width, inside?.width ?? 0);
      const height = box.height + (inside ? inside.height + PAD_PX : 0);
      cells.set(box, addCell(columns, 2 * ranks.get(box) + 1, { box, inside, width, height, margin: 9 }));
    }
    for (const link of links) route(link, cells.get(memberOf(link.left)), cells.get(memberOf(link.right)), columns);
    const height = place(columns);
    const width = spread(columns, holder ? PAD_PX : 0);
    return { width, height, links, moveTo: (x, y) => finish(columns, links, x, y) };
  }

  const whole = arrange(null, []);
  whole.moveTo(0, 0);
  for (const { points, isBackwards } of arrows) points.sort((a, b) => (isBackwards ? b.x - a.x : a.x - b.x));
  return whole;
}

function addCell(columns, column, fields) {
  const cell = { column, before: [], after: [], ...fields };
  columns[column].push(cell);
  return cell;
}

/** Give a link a lane through each column between its ends. */
function route(link, left, right, columns) {
  const [first, last] = [left ? left.column + 1 : 0, right ? right.column - 1 : columns.length - 1];
  const labelled = link.isOutermost && (link.arrow.isBackwards ? last : first);
  link.lanes = [];
  for (let column = first; column <= last; column++) {
    const width = column === labelled ? link.arrow.labelWidth : 0;
    link.lanes.push(addCell(columns, column, { width, height: LANE_PX, margin: 3 }));
  }
  const chain = [left, ...link.lanes, right].filter(Boolean);
  for (const [index, cell] of chain.slice(1).entries()) {
    cell.before.push(anchor(chain[index], link.arrow, -1));
    chain[index].after.push(anchor(cell, link.arrow, 0));
  }
}

/** What a lane lines up with: a cell, or the place where the arrow crosses that holder's border. */
function anchor(cell, arrow, side) {
  const lane = cell.inside?.links.find((link) => link.arrow === arrow)?.lanes.at(side);
  if (!lane) return cell;
  return {
    height: lane.height,
    get y() {
      return cell.y + cell.box.height + lane.y;
    },
  };
}

/** Give each cell its column's `x` and `span`, and give the width of the whole. */
function spread(columns, pad) {
  const used = columns.filter((column) => column.length);
  let x = pad;
  for (const column of used) {
    const span = Math.max(...column.map((cell) => cell.width));
    for (const cell of column) Object.assign(cell, { x, span });
    x += span + GAP_PX;
  }
  return x - GAP_PX + pad;
}

/** Write down the places of a holder's contents, now that its own is known. */
function finish(columns, links, x, y) {
  for (const cell of columns.flat().filter(({ box }) => box)) {
    const { box, inside, span } = cell;
    const headingHeight = box.height;
    const width = span <= 2 * cell.width ? span : cell.width;
    Object.assign(box, { x: x + cell.x, y: y + cell.y, width, height: cell.height });
    inside?.moveTo(box.x + (width - inside.width) / 2, box.y + headingHeight);
    addPorts(box, links.filter(({ left }) => left === box), 0, [box.x + width, box.x + span]);
    addPorts(box, links.filter(({ right }) => right === box), -1, [box.x]);
  }
  for (const { arrow, lanes, isOutermost } of links) {
    for (const lane of lanes) {
      const [left, level] = [x + lane.x, y + middle(lane)];
      if (lane.span || !isOutermost) arrow.points.push({ x: left, y: level }, { x: left + lane.span, y: level });
      if (lane.width) arrow.labelAt = { x: left + lane.span / 2, y: level };
    }
  }
}

/** Spread the links' ends along one side of a box, in the order of their nearest lanes. */
function addPorts(box, links, nearest, xs) {
  links.sort((a, b) => a.lanes.at(nearest).y - b.lanes.at(nearest).y);
  const gap = Math.min(PORT_GAP_PX, box.height / (links.length + 1));
  for (const [index, { arrow }] of links.entries()) {
    const y = middle(box) + (index - (links.length - 1) / 2) * gap;
    for (const x of new Set(xs)) arrow.points.push({ x, y });
  }
}
