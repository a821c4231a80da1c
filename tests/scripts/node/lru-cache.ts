class LRUCache<K, V> {
  private readonly cache = new Map<K, V>();

  constructor(private readonly capacity: number) {}

  get(key: K): V | undefined {
    if (!this.cache.has(key)) return undefined;
    const value = this.cache.get(key)!;
    this.cache.delete(key);
    this.cache.set(key, value);
    return value;
  }

  set(key: K, value: V): void {
    this.cache.delete(key);
    if (this.cache.size >= this.capacity) this.cache.delete(this.cache.keys().next().value as K);
    this.cache.set(key, value);
  }
}

type Operation = [op: 'set', key: string, value: number] | [op: 'get', key: string];

const cache = new LRUCache<string, number>(input.capacity);
const reads: (number | null)[] = [];
for (const op of input.operations as Operation[]) {
  if (op[0] === 'set') cache.set(op[1], op[2]);
  else reads.push(cache.get(op[1]) ?? null);
}
return reads;
