declare const input: { views: number[]; previousTotal: number };

namespace Stats {
  export const sum = (xs: readonly number[]): number => xs.reduce((a, b) => a + b, 0);
  export const mean = (xs: readonly number[]): number => sum(xs) / xs.length;
  export function percentile(xs: readonly number[], p: number): number {
    const sorted = [...xs].sort((a, b) => a - b);
    return sorted[Math.ceil((p / 100) * sorted.length) - 1]!;
  }
}

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const percent = new Intl.NumberFormat('en', { style: 'percent', signDisplay: 'exceptZero', minimumFractionDigits: 1 });
const total = Stats.sum(input.views);

console.log(`Total: ${compact.format(total)} (${percent.format(total / input.previousTotal - 1)})`);
console.log(`Mean: ${Math.round(Stats.mean(input.views)).toLocaleString()}`);
console.log(`Median: ${compact.format(Stats.percentile(input.views, 50))}`);
