async function mapLimit(items, limit, fn) {
  const results = new Array(items.length);
  let next = 0;
  const workers = Array.from({ length: Math.min(limit, items.length) }, async () => {
    while (next < items.length) {
      const index = next++;
      results[index] = await fn(items[index]);
    }
  });
  await Promise.all(workers);
  return results;
}

(async () => {
  const names = await mapLimit(input.ids, input.concurrency, async (id) => {
    const res = await fetch(`${input.baseUrl}/users/${id}`);
    return res.status === 404 ? null : (await res.json()).name;
  });
  console.log(JSON.stringify(names));
})();
