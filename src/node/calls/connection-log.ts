import { SECOND } from '../../util/duration.js';
import type { Details, Level, Log } from '../../util/log.js';

const GATHER = 10 * SECOND;

/** Logs an event at once, and counts its repeats into one later line, so that a busy caller cannot crowd out another. */
export class ConnectionLog {
  readonly #repeats = new Map<string, { count: number; write: () => void; timer: NodeJS.Timeout }>();

  constructor(private readonly log: Log) {}

  note(level: Level, message: string, details: Details): void {
    const key = JSON.stringify([message, details.caller, details.service, details.reason]);
    const earlier = this.#repeats.get(key);
    if (earlier) return void earlier.count++;
    this.log(level, message, details);
    const write = (): void => {
      clearTimeout(repeats.timer);
      this.#repeats.delete(key);
      if (repeats.count > 0) this.log(level, `${message} again`, { ...details, times: repeats.count });
    };
    const repeats = { count: 0, write, timer: setTimeout(write, GATHER).unref() };
    this.#repeats.set(key, repeats);
  }

  flush(): void {
    for (const { write } of this.#repeats.values()) write();
  }
}
