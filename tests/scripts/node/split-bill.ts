class Money {
  static readonly ZERO = new Money(0n);

  private constructor(public readonly cents: bigint) {}

  static parse(text: string): Money {
    const [whole, fraction = ''] = text.split('.');
    return new Money(BigInt(whole) * 100n + BigInt(fraction.padEnd(2, '0')));
  }

  allocate(weights: number[]): Money[] {
    const sum = BigInt(weights.reduce((a, b) => a + b));
    const parts = weights.map((w) => (this.cents * BigInt(w)) / sum);
    const remainder = this.cents - parts.reduce((a, b) => a + b, Money.ZERO.cents);
    return parts.map((part, i) => new Money(BigInt(i) < remainder ? part + 1n : part));
  }

  toJSON(): string {
    return (Number(this.cents) / 100).toLocaleString('en-GB', { style: 'currency', currency: 'GBP' });
  }
}

const shares = <Record<string, number>>input.shares;
const amounts = Money.parse(input.total).allocate(Object.values(shares));
console.log(JSON.stringify(Object.fromEntries(Object.keys(shares).map((name, i) => [name, amounts[i]]))));
