/** Values as they are typed, on a command line or in a URL. */
import { invalid } from './errors.js';
import { quote } from './text.js';

/** Splits repeated and comma-separated values alike. An empty one is kept, to be refused and not to match everything. */
export function splitList(values: string[] | undefined): string[] | undefined {
  return values?.flatMap((value) => {
    const parts = value
      .split(',')
      .map((part) => part.trim())
      .filter(Boolean);
    return parts.length > 0 ? parts : [''];
  });
}

/** `K=V` pairs as an object. A bare `K` gets null. */
export function splitPairs(pairs: string[] | undefined): Record<string, string | null> | undefined {
  if (!pairs) return undefined;
  const found = new Map<string, string | null>();
  for (const pair of pairs) {
    const [key = '', ...rest] = pair.split('=');
    const value = rest.length > 0 ? rest.join('=') : null;
    if (found.has(key) && found.get(key) !== value) throw invalid(`meta gives ${quote(key)} two different values`);
    found.set(key, value);
  }
  return Object.fromEntries(found);
}

/** Text that is not a plain number stays text, for the node to refuse by name. */
export function wholeNumber(text: string | undefined): number | string | undefined {
  return text !== undefined && /^-?\d+$/.test(text) ? Number(text) : text;
}
