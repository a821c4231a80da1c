const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
type Unit = keyof typeof UNITS;

function duration(value: string): number;
function duration(value: number): string;
function duration(value: string | number): string | number {
  if (typeof value === 'string') {
    return [...value.matchAll(/(\d+)\s*(ms|[dhms])/g)].reduce((ms, [, n, unit]) => ms + Number(n) * UNITS[unit as Unit], 0);
  }
  const parts: string[] = [];
  for (const [unit, size] of Object.entries(UNITS) as [Unit, number][]) {
    if (value >= size) parts.push(`${Math.floor(value / size)}${unit}`);
    value %= size;
  }
  return parts.join(' ');
}

return input.values.map((v: any) => duration(v));
