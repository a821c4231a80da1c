type Page<T> = { items: T[]; next_cursor: string | null };
type Order = { id: string; cents: number; createdAt: string };

async function* pages<T>(endpoint: string): AsyncGenerator<T[], void, undefined> {
  let cursor: string | null = null;
  do {
    const query: string = cursor ? `?${new URLSearchParams({ cursor })}` : '';
    const page: Page<T> = await fetch(endpoint + query).then((r) => r.json() as Promise<Page<T>>);
    yield page.items;
    cursor = page.next_cursor;
  } while (cursor);
}

export default async function ({ baseUrl }: { baseUrl: string }): Promise<Record<string, number>> {
  const byMonth: Record<string, number> = {};
  for await (const orders of pages<Order>(`${baseUrl}/orders`)) {
    for (const { createdAt, cents } of orders) {
      const month = new Date(createdAt).toLocaleString('en-US', { month: 'short', year: 'numeric', timeZone: 'UTC' });
      byMonth[month] = (byMonth[month] ?? 0) + cents;
    }
  }
  return byMonth;
}
