import { RESTART_KEEP } from '../model/limits.js';
import type { SyncContext } from './context.js';
import { TIMING } from './timing.js';

/** A relay's restart says nothing of the providers behind it, so a route through it stands until they can be back on it. */
export class RelayRestart {
  readonly #began: number;
  #lastAway: number;

  private constructor(
    private readonly context: SyncContext,
    private readonly relay: string,
  ) {
    this.#began = this.#lastAway = context.uptime;
  }

  /** Undefined unless that node has said that it will be back. */
  static of(context: SyncContext, relay: string): RelayRestart | undefined {
    return isAway(context, relay) ? new RelayRestart(context, relay) : undefined;
  }

  /** Ask on every tick. */
  lasts(): boolean {
    const { uptime } = this.context;
    if (isAway(this.context, this.relay)) this.#lastAway = Math.min(uptime, this.#began + RESTART_KEEP);
    return uptime < this.#lastAway + TIMING.recovery;
  }
}

function isAway({ registry }: SyncContext, key: string): boolean {
  const holding = registry.holdings.get(key);
  return holding !== undefined && registry.restarts.isAwaited(holding, registry.clock.now());
}
