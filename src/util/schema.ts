import { closest, distance } from 'fastest-levenshtein';
import * as v from 'valibot';
import { DURATION_FORMS, formatDuration, parseDuration } from './duration.js';
import { invalid } from './errors.js';
import { printable, quote } from './text.js';

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Undefined for text that is not JSON. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** An object used as a map. valibot's `record` would drop the keys `__proto__` and `constructor`, which are data here. */
export function mapOf<T>(
  key: v.GenericSchema,
  value: v.GenericSchema<T>,
  most: number,
): v.GenericSchema<Record<string, T>> {
  return v.custom((input) => {
    if (!isObject(input)) return false;
    const keys = Object.keys(input);
    return keys.length <= most && keys.every((each) => v.is(key, each) && v.is(value, input[each]));
  }, `must be an object of at most ${most} valid entries`);
}

// Parts of what people write, whose messages complete the sentence "FIELD …".

/** YAML's `True` and `FALSE` come as text, since a file keeps its spelling. */
export const Flag = v.pipe(
  v.unknown(),
  v.transform((value) => (typeof value === 'string' && /^(true|false)$/i.test(value) ? /^t/i.test(value) : value)),
  v.boolean('must be true or false'),
);
export const Count = v.pipe(
  v.number('must be a number'),
  v.safeInteger('must be a whole number'),
  v.minValue(0, 'must not be negative'),
);

export const text = (most: number): v.GenericSchema<string> =>
  v.pipe(
    v.string('must be text'),
    v.maxLength(most, (issue) => `is ${issue.received} characters long; the limit is ${most}`),
    v.check((value) => value.isWellFormed(), 'is not valid Unicode'),
  );

export const words = (most: number): v.GenericSchema<string> =>
  v.pipe(
    text(most),
    v.check((value) => value.trim() !== '', 'must not be empty'),
  );

/** For text that goes to the operating system, which would cut it short there. */
export const withoutNul = (schema: v.GenericSchema<string>): v.GenericSchema<string> =>
  v.pipe(schema, v.excludes('\0', 'must not hold a NUL character'));

export const list = <In, Out>(item: v.GenericSchema<In, Out>, most: number): v.GenericSchema<In[], Out[]> =>
  v.pipe(
    v.custom<In[]>(Array.isArray, 'must be a list'),
    v.maxLength(most, (issue) => `has ${issue.received} entries; the limit is ${most}`),
    v.array(item),
  );

/** A list, or one text that stands for a list of one. */
export const oneOrMore = <In, Out>(item: v.GenericSchema<In, Out>, most: number): v.GenericSchema<unknown, Out[]> =>
  v.pipe(
    v.unknown(),
    v.transform((value) => (typeof value === 'string' ? [value] : value) as In[]),
    list(item, most),
  );

/** Converts text with `read`, and says what was `expected` when that gives undefined. */
export const parsed = <T>(
  read: (text: string) => T | undefined,
  expected: string,
): v.GenericSchema<string | number, T> =>
  v.pipe(
    v.union([v.string(), v.number()], `must be ${expected}`),
    v.rawTransform(({ dataset, addIssue, NEVER }) => {
      const result = read(String(dataset.value));
      if (result === undefined) addIssue({ message: `${quote(String(dataset.value))} is not ${expected}` });
      return result ?? NEVER;
    }),
  );

export const duration = (least: number, most = Infinity): v.GenericSchema<string | number, number> =>
  v.pipe(
    parsed(parseDuration, DURATION_FORMS),
    v.minValue(
      least,
      (issue) =>
        `must be at least ${formatDuration(least)}, not ${formatDuration(issue.input)} (a bare number is milliseconds)`,
    ),
    v.maxValue(most, () => `must be at most ${formatDuration(most)}`),
  );

export function suggest(word: string, known: string[]): string {
  const typed = word.slice(0, 64).toLowerCase();
  const nearest = closest(typed, known);
  return distance(typed, nearest) <= Math.max(2, nearest.length / 2)
    ? `did you mean "${nearest}"?`
    : `expected one of ${known.join(', ')}`;
}

type Fields<T extends v.ObjectEntries> = v.GenericSchema<unknown, v.InferOutput<v.ObjectSchema<T, undefined>>>;

/** An object of known fields. A misspelt one is named with the nearest, and one left blank (null) counts as absent. */
export function fields<T extends v.ObjectEntries>(entries: T): Fields<T> {
  const known = Object.keys(entries);
  return v.pipe(
    v.custom<Record<string, unknown>>(isObject, 'must be an object'),
    v.rawTransform(({ dataset, addIssue }) => {
      const present: Record<string, unknown> = {};
      for (const [key, value] of Object.entries(dataset.value)) {
        if (!known.includes(key)) addIssue({ message: `has the unknown field ${quote(key)}; ${suggest(key, known)}` });
        else if (value != null) present[key] = value;
      }
      return present;
    }),
    v.object(entries, 'is required') as v.GenericSchema<Record<string, unknown>>,
  ) as Fields<T>;
}

/** Names the place of a fault, given the path of the field in it (empty for the whole). */
export type Source = string | ((path: string) => string);

/** Checks what a person wrote, and throws an error that names the source and the field. */
export function read<T>(schema: v.GenericSchema<unknown, T>, input: unknown, source: Source): T {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = printable(v.getDotPath(issue) ?? '').slice(0, 200);
  const place = typeof source === 'function' ? source(path) : [source, path].filter(Boolean).join(': ');
  throw invalid(`${place} ${issue.message}`);
}
