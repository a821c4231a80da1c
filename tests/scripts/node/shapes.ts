type ShapeSpec = { kind: 'circle'; radius: number } | { kind: 'rectangle'; width: number; height: number };

abstract class Shape {
  protected constructor(readonly name: string) {}
  abstract area(): number;
  toString(): string {
    return `${this.name} with area ${this.area().toFixed(2)}`;
  }
}

class Circle extends Shape {
  constructor(private radius: number) {
    super('Circle');
  }
  override area(): number {
    return Math.PI * this.radius ** 2;
  }
}

class Rectangle extends Shape {
  constructor(private width: number, private height: number) {
    super('Rectangle');
  }
  override area(): number {
    return this.width * this.height;
  }
}

function create(spec: ShapeSpec): Shape {
  switch (spec.kind) {
    case 'circle':
      return new Circle(spec.radius);
    case 'rectangle':
      return new Rectangle(spec.width, spec.height);
    default: {
      const unreachable: never = spec;
      throw new Error(`Unknown shape: ${JSON.stringify(unreachable)}`);
    }
  }
}

input.shapes.map(create).forEach((shape: Shape) => console.log(`${shape}`));
