import { EventEmitter } from 'node:events';
import type { Holding } from '../../registry/holding.js';
import type { Registry } from '../../registry/registry.js';
import { until } from '../../util/until.js';

/** Stands for the whole catalog where a service's name is expected. */
export const EVERYTHING = '';
const MOST_NAMES = 10_000;
/** Changes within this time wake a blocked query once. */
const GATHER_MS = 20;

/** An event's name, which must not be one that EventEmitter treats specially. */
const eventOf = (name: string): string => `:${name}`;

/**
 * What `X-Consul-Index` says: for each service name, a number that rises when its answer may have changed. A renewal
 * raises none. The numbers start from the time, so that they go on rising across a restart.
 */
export class Indexes {
  #latest = Date.now() * 1000;
  /** The index of every name that has none of its own. */
  #floor = this.#latest;
  readonly #byName = new Map<string, number>();
  readonly #withheldNames = new WeakMap<Holding, string[]>();
  readonly #waiting = new EventEmitter().setMaxListeners(0);
  /** The events of the queries to wake. */
  readonly #due = new Set<string | symbol>();

  constructor(registry: Registry) {
    for (const holding of registry.holdings.values())
      this.#withheldNames.set(holding, registry.withheld.namesOf(holding));
    registry.on('change', (before, after) => {
      for (const held of [before, after]) if (held) this.#raise(held.foldedName);
    });
    registry.on('withheld', (holding) => {
      const names = registry.withheld.namesOf(holding);
      for (const name of new Set([...names, ...(this.#withheldNames.get(holding) ?? [])])) this.#raise(name);
      this.#withheldNames.set(holding, names);
    });
    registry.on('presence', ({ presence }, before) => {
      if (before && before.private !== presence?.private) this.#raiseAll();
      else if (before?.running !== presence?.running || before?.multiaddrs[0] !== presence?.multiaddrs[0])
        this.#raise(EVERYTHING);
    });
    registry.on('forgotten', () => this.#raise(EVERYTHING));
    // A node's name is its label.
    registry.trust.on('change', () => this.#raiseAll());
  }

  /** @param name folded. */
  of(name: string): number {
    return name === EVERYTHING ? this.#latest : (this.#byName.get(name) ?? this.#floor);
  }

  /** Resolves when the name's index has risen, after `wait`, or on the signal. */
  async rise(name: string, wait: number, signal: AbortSignal): Promise<void> {
    const seen = this.of(name);
    await until(() => this.of(name) > seen, this.#waiting, eventOf(name), wait, signal);
  }

  #raise(name: string): void {
    if (this.#byName.size >= MOST_NAMES) return this.#raiseAll();
    this.#byName.set(name, ++this.#latest);
    this.#wake([eventOf(name), eventOf(EVERYTHING)]);
  }

  #raiseAll(): void {
    this.#byName.clear();
    this.#floor = ++this.#latest;
    this.#wake(this.#waiting.eventNames());
  }

  #wake(events: (string | symbol)[]): void {
    const wasIdle = this.#due.size === 0;
    for (const event of events) if (this.#waiting.listenerCount(event) > 0) this.#due.add(event);
    if (!wasIdle || this.#due.size === 0) return;
    setTimeout(() => {
      for (const event of this.#due) this.#waiting.emit(event);
      this.#due.clear();
    }, GATHER_MS);
  }
}
