// Calls to the server's API, and the token that they carry.

import { parseJson } from "./json.js";

const TOKEN_KEY = "corbie.token";

/** The token lives as long as the tab, and travels only in a header. */
export const session = {
  token: sessionStorage.getItem(TOKEN_KEY),
  account: null,
  onEnd: null,

  begin(token, account) {
    sessionStorage.setItem(TOKEN_KEY, token);
    Object.assign(this, { token, account });
  },

  end(notice) {
    sessionStorage.removeItem(TOKEN_KEY);
    Object.assign(this, { token: null, account: null });
    this.onEnd(notice);
  },
};

/** `status` is 0 if the server gave no answer. */
export class ApiError extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const runPath = (id, rest = "") => `/runs/${encodeURIComponent(id)}${rest}`;

/** The JSON of an answer. A request with a `body` is a POST. */
export async function request(path, options) {
  const text = await (await send(path, options)).text().catch(unreachable);
  return text ? parseJson(text) : null;
}

export async function send(path, { body, signal, token = session.token } = {}) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const method = body ? "POST" : "GET";
  const response = await fetch(`v1${path}`, { method, headers, body, signal }).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401 && token === session.token) {
    session.end("This token is no longer valid. Ask the server's operator for a new one.");
  }
  const failure = await response.json().catch(() => ({})); // A proxy answers in its own way.
  const message = failure.error ?? `The server answered with status ${response.status}.`;
  throw new ApiError(response.status, failure.code, message);
}

/** Server-sent events, as many at a time as have arrived. EventSource cannot send a header. */
export async function* events(path, signal) {
  const { body } = await send(path, { signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    rest += value;
    if (!value.includes("\n")) continue;
    const blocks = rest.split("\n\n");
    rest = blocks.pop();
    const matches = blocks.map((block) => /event: (\w+)\ndata: (.*)/s.exec(block));
    yield matches.filter(Boolean).map(([, name, data]) => ({ name, data: parseJson(data) }));
  }
}

export function readRecord(id, after, limit, signal) {
  return request(runPath(id, `/record?after=${after}&limit=${limit}`), { signal });
}

function unreachable(error) {
  if (error.name === "AbortError") throw error;
  throw new ApiError(0, "unreachable", "The server cannot be reached.");
}
