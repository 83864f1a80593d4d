/** Controls, line separators, and the marks that reorder text on screen. */
// eslint-disable-next-line no-control-regex
const UNSAFE = /[\u0000-\u001f\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
/** The ones among them that `JSON.stringify` leaves raw. */
const UNSAFE_IN_JSON = /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escape(character: string): string {
  return SHORT_ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Makes anyone's text safe on one line of a terminal, log or label. */
export function printable(text: string): string {
  return text.replace(UNSAFE, escape);
}

/** The same JSON value, safe to show on a terminal. */
export function printableJson(json: string): string {
  return json.replace(UNSAFE_IN_JSON, escape);
}

/** Quotes a value for an error message, cut short if long. */
export function quote(text: string): string {
  return `"${printable(text.length > 80 ? `${text.slice(0, 80)}…` : text)}"`;
}

/** The form in which names are compared: neither letter case nor how an accent was typed matters. */
export function fold(name: string): string {
  const lower = name.toLowerCase();
  return /[^ -~]/.test(lower) ? lower.normalize('NFC') : lower;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function compareText(a: string, b: string): number {
  if (a === b) return 0;
  return a < b ? -1 : 1;
}

export function withoutAccents(text: string): string {
  return text.normalize('NFD').replace(/[\u0300-\u036f]/g, '');
}

/** Enough of a key for a person to tell it from others. */
export function shortKey(key: string): string {
  return `${key.slice(0, 12)}…`;
}

/** As one word of a POSIX shell. */
export function shellWord(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** A name as one DNS label: "Route Planner" is `route-planner`. */
export function dnsLabel(name: string): string {
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name)) return name;
  return withoutAccents(name)
    .toLowerCase()
    .replace(/[^a-z0-9-]+/g, '-')
    .replace(/^-+/, '')
    .slice(0, 63)
    .replace(/-+$/, '');
}

/** The label of a node's own key, which no trust entry may take. */
export const THIS_NODE = 'self';
