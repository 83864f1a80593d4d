import { SECOND, parseDuration } from './duration.js';

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/;

/** A time in the past, in Unix milliseconds: from how long ago it was, an ISO 8601 time, or Unix seconds or milliseconds. */
export function parseMoment(input: string, now: number): number | undefined {
  const text = input.trim().toUpperCase();
  if (/^\d{10}$/.test(text)) return Number(text) * SECOND;
  if (/^\d{13}$/.test(text)) return Number(text);
  const ago = parseDuration(text);
  if (ago !== undefined) return Math.max(0, now - ago);
  const [, day, time = '00:00', zone = ''] = ISO_TIME.exec(text) ?? [];
  const parsed = Date.parse(`${day}T${time}${zone}`);
  // Date reads 30 February as a day in March.
  return parsed >= 0 && new Date(day!).toISOString().startsWith(day!) ? parsed : undefined;
}
