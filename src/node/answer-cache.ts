import type { Registry } from '../registry/registry.js';
import type { RunningNode } from './running-node.js';

const MOST_QUERIES = 4096;
const MOST_BYTES = 4 * 1024 * 1024;

/** The answers to recent lookups, for clients that poll. Any change to the registry empties it, so it is never stale. */
class AnswerCache<Body = Buffer> {
  readonly #answers = new Map<string, { body: Body; until: number } | undefined>();
  #revision = -1;
  #bytes = 0;

  constructor(private readonly registry: Registry) {}

  get(query: string): Body | undefined {
    const answer = this.#answers.get(query);
    if (!answer) return undefined;
    this.registry.trust.tick();
    if (this.#revision !== this.registry.revision || answer.until <= this.registry.clock.now()) return undefined;
    this.registry.lookups++;
    return answer.body;
  }

  /** Keeps a body that was made from `found` when the registry was at `revision`, until the first of them expires. */
  set(query: string, body: Body, bytes: number, found: { expiresAt: number }[], revision: number): void {
    if (revision !== this.#revision || this.#answers.size >= MOST_QUERIES || this.#bytes > MOST_BYTES) {
      this.#answers.clear();
      this.#revision = revision;
      this.#bytes = 0;
    }
    this.#bytes += query.length;
    // Kept only when its query comes a second time: answers that nobody asks for again would only burden the collector.
    if (!this.#answers.has(query)) return void this.#answers.set(query, undefined);
    this.#bytes += bytes;
    this.#answers.set(query, {
      body,
      until: found.reduce((first, { expiresAt }) => Math.min(first, expiresAt), Infinity),
    });
  }
}

/** One interface's caches. A reload puts another node in the place of the first, with a registry of its own. */
export class AnswerCaches<Body = Buffer> {
  readonly #byNode = new WeakMap<RunningNode, AnswerCache<Body>>();

  /** @param isSettled whether a lookup would have nothing to wait for, and nobody to ask. */
  constructor(private readonly isSettled = (node: RunningNode): boolean => node.peering.isIdle) {}

  /** A node in doubt neither uses its cache nor fills it. */
  of(node: RunningNode | undefined): AnswerCache<Body> | undefined {
    if (node?.certainty !== 'current' || !this.isSettled(node)) return undefined;
    return this.#byNode.getOrInsertComputed(node, () => new AnswerCache(node.home.registry));
  }
}
