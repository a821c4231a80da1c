// Classes, methods and floating-point fields: bodies that attract one another.
class Body {
  constructor(i) {
    this.x = i % 7
    this.y = (i * 3) % 11
    this.vx = 0
    this.vy = 0
    this.mass = 1 + (i % 4)
  }
  pull(other) {
    const dx = other.x - this.x
    const dy = other.y - this.y
    const squared = dx * dx + dy * dy + 0.5
    const force = other.mass / (squared * Math.sqrt(squared))
    this.vx += dx * force
    this.vy += dy * force
  }
  move(time) {
    this.x += this.vx * time
    this.y += this.vy * time
  }
}
const bodies = Array.from({ length: 30 }, (_, i) => new Body(i))
for (let step = 0; step < 180; step++) {
  for (const a of bodies) for (const b of bodies) if (a !== b) a.pull(b)
  for (const body of bodies) body.move(0.001)
}
return Math.round(bodies.reduce((sum, body) => sum + body.x * body.y, 0) * 1000)
