import type { Registry } from '../registry/registry.js';

const MOST_QUERIES = 512;
const MOST_BYTES = 4 * 1024 * 1024;

/** A full cache is emptied after this long, to make way for whatever is asked now. */
const FULL_FOR_MS = 200;

interface Answer {
  body: Buffer;
  /** When the first service in it expires. */
  until: number;
}

/**
 * The bodies of recent lookups, for clients that poll. Any change to the registry empties it, so it is never stale.
 * A query is kept only when it comes a second time: one that never repeats costs a map entry and no more.
 */
export class AnswerCache {
  readonly #answers = new Map<string, Answer | undefined>();
  #revision = -1;
  #bytes = 0;
  #filledAt = Infinity;

  constructor(private readonly registry: Registry) {}

  get revision(): number {
    return this.registry.revision;
  }

  get(query: string): Buffer | undefined {
    this.registry.trust.tick();
    this.#dropIfOutdated();
    const answer = this.#answers.get(query);
    if (!answer || answer.until <= this.registry.clock.now()) return undefined;
    this.registry.lookups++;
    return answer.body;
  }

  /** Call it only if the registry is as it was when the search began. `build` is called only if they are worth keeping. */
  offer(query: string, found: { bytes: Buffer; expiresAt: number }[], build: () => Buffer): void {
    this.#dropIfOutdated();
    if (!this.#answers.has(query)) return void this.#answers.set(query, undefined);
    const size = found.reduce((sum, { bytes }) => sum + bytes.length, 0);
    if (this.#bytes + size > MOST_BYTES) return void (this.#filledAt = Math.min(this.#filledAt, performance.now()));
    this.#bytes += size;
    this.#answers.set(query, {
      body: build(),
      until: found.reduce((first, { expiresAt }) => Math.min(first, expiresAt), Infinity),
    });
  }

  #dropIfOutdated(): void {
    const isFull = this.#answers.size >= MOST_QUERIES || performance.now() > this.#filledAt + FULL_FOR_MS;
    if (this.#revision === this.registry.revision && !isFull) return;
    this.#answers.clear();
    this.#revision = this.registry.revision;
    this.#bytes = 0;
    this.#filledAt = Infinity;
  }
}
