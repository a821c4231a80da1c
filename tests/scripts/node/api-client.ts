interface User {
  id: number;
  name: string;
  email: string;
}

class ApiError extends Error {
  constructor(public readonly status: number, message: string) {
    super(message);
    this.name = 'ApiError';
  }
}

class ApiClient {
  constructor(private baseUrl: string, private timeoutMs: number = 10_000) {}

  async get<T>(path: string, init: RequestInit = {}): Promise<T> {
    const headers = new Headers(init.headers);
    headers.set('Accept', 'application/json');
    const res = await fetch(`${this.baseUrl}${path}`, { ...init, headers, signal: AbortSignal.timeout(this.timeoutMs) });
    if (!res.ok) throw new ApiError(res.status, `GET ${path} failed`);
    return (await res.json()) as T;
  }
}

async function main(): Promise<void> {
  const client = new ApiClient(input.baseUrl);
  for (const id of input.ids) {
    try {
      const user = await client.get<User>(`/users/${id}`);
      console.log(`${user.id}: ${user.name}`);
    } catch (err: unknown) {
      if (!(err instanceof ApiError)) throw err;
      console.log(`${err.name} (${err.status}): ${err.message}`);
    }
  }
}

main().catch((err) => {
  console.error(err);
  process.exitCode = 1;
});
