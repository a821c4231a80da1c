type Result<T, E = string[]> = { ok: true; value: T } | { ok: false; errors: E };
type Rule<T> = { [K in keyof T]?: (value: T[K]) => string | undefined };

interface Signup {
  email: string;
  age: number;
}

const rules = {
  email: (v) => (/^[^\s@]+@[^\s@]+\.[^\s@]+$/.test(v) ? undefined : 'email is invalid'),
  age: (v) => (Number.isInteger(v) && v >= 18 ? undefined : 'must be 18 or older'),
} satisfies Rule<Signup>;

const isDefined = <T,>(value: T | undefined): value is T => value !== undefined;

function validate<T extends object>(data: T, rules: Rule<T>): Result<T> {
  const errors = (Object.keys(rules) as Array<keyof T>).map((key) => rules[key]?.(data[key])).filter(isDefined);
  return errors.length ? { ok: false, errors } : { ok: true, value: data };
}

export default (input.forms as Signup[]).map((form) => validate(form, rules));
