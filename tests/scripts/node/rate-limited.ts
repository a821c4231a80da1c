import { setTimeout as sleep } from 'timers/promises';

function withTimeout<T>(promise: Promise<T>, ms: number): Promise<T> {
  let timer: NodeJS.Timeout;
  const timeout = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`Timed out after ${ms}ms`)), ms);
  });
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}

async function request<T = unknown>(url: string, retriesLeft = 3): Promise<T> {
  const response = await withTimeout(fetch(url), 10_000);
  if (response.status === 429 && retriesLeft > 0) {
    const seconds = parseInt(response.headers.get('Retry-After') ?? '1', 10);
    console.log(`Rate limited, waiting ${seconds}s...`);
    await sleep(seconds * 1000);
    return request<T>(url, retriesLeft - 1);
  }
  return response.json() as Promise<T>;
}

const started = performance.now();
const data = await request<{ quota: number }>(`${input.baseUrl}/limited`);
export default { ...data, waited: performance.now() - started >= 900 };
