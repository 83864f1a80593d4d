export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
const LONGEST = 36_500 * DAY;

export const DURATION_FORMS = 'a duration such as 500ms, 30s, 5m, 1h30m or 7d';

/** Milliseconds in `500ms`, `1h30m` or a bare number; undefined for anything else. */
export function parseDuration(input: string | number): number | undefined {
  const text = String(input).trim().toLowerCase();
  let total = /^\d+$/.test(text) ? Number(text) : NaN;
  if (/^(\d+(\.\d+)?(ms|[smhd]) ?){1,5}$/.test(text)) {
    const parts = [...text.matchAll(/([\d.]+)([a-z]+)/g)];
    total = parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNITS[unit!]!, 0);
  }
  return total <= LONGEST ? Math.round(total) : undefined;
}

/** The two largest units, for people: `1h30m`, `45s`. */
export function formatDuration(ms: number): string {
  if (ms < SECOND) return `${Math.round(ms)}ms`;
  let rest = Math.round(ms / SECOND) * SECOND;
  const parts = Object.entries(UNITS).map(([unit, size]) => {
    const amount = Math.floor(rest / size);
    rest -= amount * size;
    return amount > 0 ? `${amount}${unit}` : '';
  });
  const first = parts.findIndex(Boolean);
  return parts.slice(first, first + 2).join('');
}
