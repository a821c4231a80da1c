// A machine's stages, states or tools, drawn once and then kept up to date.

import { h, refill, setStyle, svg } from "../lib/dom.js";
import { clip } from "../lib/format.js";
import { card } from "../lib/widgets.js";
import { layOut } from "./layout.js";
import { faceOf, nodeContent } from "./node.js";

const DRAWN_NODES_MAX = 150; // A larger graph is a plain grid, since its arrows help nobody.
const DRAWN_EDGES_MAX = 400;
const NAME_CHARACTER_PX = 7.9;
const LABEL_CHARACTER_PX = 6.7;
const WIDTH_PX = 128;
const WIDTHS_PX = { each: 216, turn: 168, tool: 168 }; // With room for their counts.
const LOOP_PX = 17;
const ZOOM_MIN = 0.75;
const TITLES = { flow: "Stages", statechart: "States", agent: "Turns and tools" };

export function makeGraph(type, nodes, record, openNode) {
  const { boxes, arrows } = shapesOf(type, nodes);
  const isDrawn = nodes.length <= DRAWN_NODES_MAX && arrows.length <= DRAWN_EDGES_MAX;
  const buttons = new Map(nodes.map(({ name, kind }) => [
    name, h("button.node", { title: name, "data-kind": kind, "data-name": name, onclick: () => openNode(name) }),
  ]));
  const body = isDrawn ? drawing(boxes, arrows, buttons) : h("div.grid", [...buttons.values()]);
  const byName = new Map(boxes.map((box) => [box.name, box]));

  function update(latest, selected) {
    const running = Map.groupBy(record.runningJobs, (job) => job.stem);
    for (const node of latest) {
      const button = buttons.get(node.name);
      const face = faceOf(node, running.get(node.name) ?? []);
      Object.assign(button.dataset, { tone: face.tone, status: node.progress.status });
      button.ariaPressed = node.name === selected;
      button.ariaCurrent = node.progress.status === "active" ? "step" : null;
      refill(button, Object.values(face), () => nodeContent(node.name, face, byName.get(node.name).loops));
    }
    if (!isDrawn) return;
    const taken = (arrow) => type === "statechart" ? wasTaken(arrow, record.moves, byName) : wasReached(arrow, buttons);
    for (const arrow of arrows) arrow.element.classList.toggle("taken", taken(arrow));
  }

  const note = !isDrawn && h("span.dim", "Too large to draw with arrows");
  return { element: card(TITLES[type], note, h("div.graph", body)), update };
}

const isWithin = (box, holder) => Boolean(box) && (box === holder || isWithin(box.parent, holder));
const wasReached = ({ to }, buttons) => !["waiting", "skipped"].includes(buttons.get(to.name).dataset.status);

function wasTaken({ from, to, labels }, moves, byName) {
  return [...moves].some(([state, made]) =>
    isWithin(byName.get(state), from) && labels.some((label) => made.has(`${label} ${to.name}`)));
}

/** A transition to the state itself, or to one around or inside it, is written in its box. */
function shapesOf(type, nodes) {
  const byName = new Map(nodes.map(({ name }) => [name, { name, loops: [] }]));
  const [starts, arrows] = [[], []];
  for (const node of nodes) byName.get(node.name).parent = byName.get(node.parent) ?? null;
  for (const node of nodes) {
    const from = byName.get(node.name);
    for (const [name, edges] of Map.groupBy(node.edges, (edge) => edge.to)) {
      const [to, labels] = [byName.get(name), edges.map((edge) => edge.label).filter(Boolean)];
      const text = clip(labels.join(", "), 28);
      if (to === from) from.loops.push(`↻ ${text}`);
      else if (isWithin(to, from) || isWithin(from, to)) from.loops.push(`${text} → ${name}`);
      else arrows.push({ from, to, labels, text, labelWidth: text && text.length * LABEL_CHARACTER_PX + 10 });
    }
    const characters = Math.max(node.name.length, ...from.loops.map((text) => text.length - 4));
    const least = WIDTHS_PX[node.kind] ?? WIDTH_PX;
    from.width = Math.min(Math.max(Math.ceil(characters * NAME_CHARACTER_PX) + 56, least), 280);
    from.height = 54 + from.loops.length * LOOP_PX;
    if (node.is_initial && type === "statechart") {
      const start = { parent: from.parent, width: 8, height: 8 };
      starts.push(start);
      arrows.push({ from: start, to: from, labels: [], labelWidth: 0 });
    }
  }
  return { boxes: [...starts, ...byName.values()], arrows };
}

function drawing(boxes, arrows, buttons) {
  const { width, height } = layOut(boxes, arrows);
  const holders = new Set(boxes.map((box) => box.parent));
  const placed = boxes.map((box) => {
    const element = buttons.get(box.name) ?? h("span.start");
    element.classList.toggle("holder", holders.has(box));
    setStyle(element, { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` });
    return element;
  });
  const lines = svg("svg.arrows", { width, height }, arrows.map(arrowView));
  const sheet = h("div.drawing", { style: { width: `${width}px`, height: `${height}px` } }, placed, lines);
  const frame = h("div", sheet);
  /** Shrink to the frame as far as the text stays readable, and bring the work into sight. */
  function fit() {
    const zoom = Math.min(Math.max(frame.clientWidth / width, ZOOM_MIN), 1);
    setStyle(sheet, { zoom });
    const focus = boxes.findLast((box) => ["busy", "bad"].includes(buttons.get(box.name)?.dataset.tone));
    if (focus) frame.parentElement.scrollLeft = (focus.x + focus.width / 2) * zoom - frame.clientWidth / 2;
  }
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(frame);
  return frame;
}

function arrowView(arrow) {
  const { points, labelAt, labelWidth, text, from, to } = arrow;
  const [tip, back] = [points.at(-1), arrow.isBackwards ? 6 : -6];
  const bends = [...points.slice(1, -1), { x: tip.x + back, y: tip.y }].map((point, index) => {
    const x = (points[index].x + point.x) / 2;
    return `C${x} ${points[index].y} ${x} ${point.y} ${point.x} ${point.y}`;
  });
  return (arrow.element = svg("g",
    from.name && svg("title", `${from.name} → ${to.name} ${arrow.labels.join(", ")}`),
    svg("path", { d: `M${points[0].x} ${points[0].y}${bends.join("")}` }),
    svg("path.tip", { d: `M${tip.x} ${tip.y}l${back} -3.5v7z` }),
    labelAt && svg("rect", { x: labelAt.x - labelWidth / 2, y: labelAt.y - 9, width: labelWidth, height: 18, rx: 5 }),
    labelAt && svg("text", labelAt, text),
  ));
}
