import type { SyncContext } from './context.js';
import type { Isolation } from './isolation.js';
import type { Link } from './link.js';
import type { Routes } from './routes.js';
import { nextDeadline, timeoutOf } from './timeouts.js';
import { TIMING } from './timing.js';

/** Takes each link from live to silent, closed and gone, and has the routes follow. */
export class Liveness {
  constructor(
    private readonly context: SyncContext,
    private readonly links: Set<Link>,
    private readonly routes: Routes,
    private readonly isolation: Isolation,
  ) {}

  heard(link: Link): void {
    const { state } = link;
    if (state === 'closed') return;
    link.enter('live');
    if (state === 'silent') this.routes.linkChanged(link, false);
    this.isolation.heard(link);
  }

  /** What the link offered is held open until `dialFailed`, or for the grace period. */
  closed(link: Link): void {
    const wasSilent = link.state === 'silent';
    link.enter('closed');
    if (wasSilent || link.offers.size === 0) this.links.delete(link);
  }

  dialFailed(key: string, isDown: boolean): void {
    const holding = this.context.registry.holdings.get(key);
    if (isDown && holding) this.routes.refused(holding);
    for (const link of this.links) if (link.key === key && link.state === 'closed') this.#discard(link);
  }

  /** @param close is given each link whose time is up. */
  tick(close: (link: Link, reason: string) => void): void {
    for (const link of this.links) {
      const timeout = timeoutOf(link, this.context);
      if (timeout) close(link, timeout);
      else this.#judge(link);
    }
  }

  #judge(link: Link): void {
    const { uptime, schedule } = this.context;
    if (link.state === 'closed' && uptime - link.closedAt >= TIMING.grace) return this.#discard(link);
    if (link.state === 'live' && link.lateness >= TIMING.silent) {
      link.enter('silent');
      this.isolation.fellSilent(link);
      this.routes.linkChanged(link, true);
    }
    schedule.tickWithin(nextDeadline(link));
  }

  #discard(link: Link): void {
    this.links.delete(link);
    this.routes.linkChanged(link, true);
  }
}
