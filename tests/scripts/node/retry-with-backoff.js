const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function fetchWithRetry(url, { retries = 3, timeoutMs = 5000, baseDelay = 20 } = {}) {
  let lastError;
  for (let attempt = 1; attempt <= retries; attempt++) {
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(), timeoutMs);
    try {
      const res = await fetch(url, { signal: controller.signal });
      if (res.status >= 500) throw new Error(`Server error ${res.status}`);
      return { attempts: attempt, data: await res.json() };
    } catch (error) {
      lastError = error;
      console.warn(`Attempt ${attempt} failed: ${error.message}`);
      await sleep(baseDelay * 2 ** (attempt - 1) + Math.random() * 10);
    } finally {
      clearTimeout(timer);
    }
  }
  throw new Error(`Failed after ${retries} attempts`, { cause: lastError });
}

return await fetchWithRetry(`${input.baseUrl}/flaky`, { retries: input.maxRetries });
