// JSON that keeps integers too long for a double, as a script may give them.

export function parseJson(text) {
  if (!/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
}

export function writeJson(value, indent) {
  const exact = (_, part) => (typeof part === "bigint" ? JSON.rawJSON(String(part)) : part);
  return JSON.stringify(value, exact, indent);
}

/** A request's body: `fields`, and what a person typed under `name`, exactly as it was typed. */
export function bodyWith(fields, name, typed) {
  const text = typed.trim() || "null";
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`The ${name} must be JSON, with text in double quotes: ${error.message}`);
  }
  return `${JSON.stringify(fields).slice(0, -1)},"${name}":${text}}`;
}
