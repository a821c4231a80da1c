import { setTimeout as delay } from 'node:timers/promises';

async function* paginate(url) {
  while (url) {
    const res = await fetch(url, { headers: { 'User-Agent': 'issue-report/1.0' } });
    if (!res.ok) throw new Error(`Request failed with ${res.status}`);
    yield* await res.json();
    url = res.headers.get('link')?.match(/<([^>]+)>;\s*rel="next"/)?.[1];
    if (url) await delay(25); // be polite to the API
  }
}

const counts = {};
for await (const issue of paginate(`${input.baseUrl}/issues`)) {
  counts[issue.label] ??= 0;
  counts[issue.label]++;
}
console.log('Issues by label:', counts);
