import { printable, printableJson } from './text.js';

export type Level = 'info' | 'warn' | 'error';
export type Details = Record<string, string | number | boolean | undefined>;

/** `message` is always a fixed phrase; whatever varies goes in `details`. */
export type Log = (level: Level, message: string, details?: Details) => void;

export const silent: Log = () => undefined;

const WINDOW_MS = 10_000;
const LINES_PER_WINDOW = 20;

/** One line for each event, with each message limited in rate so that no peer can fill a disk. */
export function createLog(write: (line: string) => void, json: boolean): Log {
  const windows = new Map<string, { since: number; count: number }>();
  return (level, message, details = {}) => {
    let window = windows.get(message);
    let suppressed: number | undefined;
    if (!window || performance.now() - window.since > WINDOW_MS) {
      if (window && window.count > LINES_PER_WINDOW) suppressed = window.count - LINES_PER_WINDOW;
      windows.set(message, (window = { since: performance.now(), count: 0 }));
    }
    if (++window.count > LINES_PER_WINDOW) return;

    const at = new Date(Date.now()).toISOString();
    const all = { ...details, suppressed };
    if (json) return write(`${printableJson(JSON.stringify({ time: at, level, message, ...all }))}\n`);
    const pairs = Object.entries(all).flatMap(([key, value]) =>
      value === undefined ? [] : [` ${key}=${/^[\w./:,-]+$/.test(String(value)) ? value : JSON.stringify(value)}`],
    );
    write(`${printable(`${at} ${level.padEnd(5)} ${message}${pairs.join('')}`)}\n`);
  };
}
