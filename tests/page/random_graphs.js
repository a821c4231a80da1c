// Lays out random nested graphs, and gives what is wrong with them.
async () => {
  const { layOut } = await import("/run/layout.js");
  let seed = 1;
  const below = (number) => (seed = (seed * 48271) % 2147483647) % number;
  const isWithin = (box, holder) => Boolean(box) && (box === holder || isWithin(box.parent, holder));
  const holds = (box, x, y) => x >= box.x && x <= box.x + box.width && y >= box.y && y <= box.y + box.height;
  const overlap = (a, b) =>
    a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const faults = [];
  for (let round = 0; round < 300; round++) {
    const boxes = [];
    for (let left = 1 + below(14); left--; ) {
      boxes.push({ parent: boxes[below(2 * boxes.length + 1)] ?? null, width: 100 + below(150), height: 54 });
    }
    const any = () => boxes[below(boxes.length)];
    const arrows = Array.from({ length: below(25) }, () => ({ from: any(), to: any(), labelWidth: below(80) }))
      .filter(({ from, to }) => !isWithin(from, to) && !isWithin(to, from));
    const { width, height } = layOut(boxes, arrows);
    const check = (isRight, what) => isRight || faults.push(`round ${round}: ${what}`);
    for (const box of boxes) {
      const around = box.parent ?? { x: 0, y: 0, width, height };
      check(holds(around, box.x, box.y) && holds(around, box.x + box.width, box.y + box.height), "a box sticks out");
      check(!boxes.some((other) => other !== box && other.parent === box.parent && overlap(box, other)), "boxes overlap");
    }
    for (const { from, to, points } of arrows) {
      check(holds(from, points[0].x, points[0].y) && holds(to, points.at(-1).x, points.at(-1).y), "an arrow is loose");
      const strangers = boxes.filter((box) => !isWithin(from, box) && !isWithin(to, box));
      check(!points.some(({ x, y }) => strangers.some((box) => holds(box, x, y))), "an arrow crosses a box");
    }
  }
  return faults;
}
