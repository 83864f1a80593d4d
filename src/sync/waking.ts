import type { SyncContext } from './context.js';
import type { Link } from './link.js';
import { TIMING } from './timing.js';

const speaksForOthers = (link: Link): boolean => link.isNode && link.mayRelay;

/**
 * A node that was paused or suspended has missed whatever happened meanwhile, and its network may not be back. What it
 * reads first may have waited all that time, so only the answer to a new barrier shows that it is in touch.
 */
export class Waking {
  /** By the wall clock, since the steady one stands still in a suspend. */
  #tickedAt: number;
  /** The peers that it was linked to, and may still hear from. */
  #peers = new Set<string>();
  /** Set until it is in touch again. */
  #woke?: { elapsed: number; uptime: number };
  #answeredAt?: number;

  constructor(private readonly context: SyncContext) {
    this.#tickedAt = this.#wall;
  }

  get isOutOfTouch(): boolean {
    if (this.#hasSlept) return true;
    return this.#woke !== undefined && (!this.#isAnswered || this.context.isSyncing);
  }

  /** Whether it is so newly awake that an answer is worth waiting for. */
  get hasJustWoken(): boolean {
    const isRecent = this.#woke !== undefined && this.context.uptime - this.#woke.uptime < TIMING.wake;
    return this.#hasSlept || (isRecent && this.isOutOfTouch);
  }

  /** For a peer that is known not to be running. */
  drop(key: string): void {
    this.#peers.delete(key);
  }

  tick(): void {
    const { openLinks, registry, uptime, schedule, lost } = this.context;
    const links = openLinks.filter(speaksForOthers);
    if (this.#isTickLongOverdue) for (const holding of registry.holdings.values()) lost.unanswered(holding);
    if (this.#hasSlept) {
      this.#woke = { elapsed: registry.clock.source.elapsed(), uptime };
      this.#answeredAt = undefined;
      for (const link of links) void link.barrier();
    }
    this.#tickedAt = this.#wall;
    if (this.#woke && this.#isOver(this.#woke.uptime)) this.#woke = undefined;
    if (!this.#woke) this.#peers = new Set(links.map(({ key }) => key));
    else if (this.hasJustWoken) schedule.tickWithin(TIMING.tick);
  }

  #isOver(wokeAt: number): boolean {
    const { registry, uptime, isSyncing } = this.context;
    for (const key of this.#peers) if (registry.holdings.get(key)?.presence?.running === false) this.drop(key);
    if (this.#isAnswered) this.#answeredAt ??= uptime;
    // A peer could keep a sync in flight for ever.
    const hasCaughtUp = this.#answeredAt !== undefined && (!isSyncing || uptime - this.#answeredAt >= TIMING.stalled);
    return hasCaughtUp || this.#peers.size === 0 || uptime - wokeAt >= TIMING.cutOff;
  }

  get #hasSlept(): boolean {
    return this.#peers.size > 0 && this.#isTickLongOverdue;
  }

  get #isTickLongOverdue(): boolean {
    return this.#wall - this.#tickedAt > TIMING.ping + TIMING.silent;
  }

  get #isAnswered(): boolean {
    const since = this.#woke?.elapsed ?? Infinity;
    return this.context.openLinks.some((link) => speaksForOthers(link) && link.upToDateAt >= since);
  }

  get #wall(): number {
    return this.context.registry.clock.source.wall();
  }
}
