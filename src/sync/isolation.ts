import type { Holding } from '../registry/holding.js';
import type { SyncContext } from './context.js';
import type { Link } from './link.js';
import { TIMING } from './timing.js';

/**
 * `unsure`: a link fell silent while no trusted peer was being heard, and others have yet to answer or follow it.
 * `cut-off`: they followed, and took two or more providers with them. `recovering`: a peer has been heard again.
 */
type State = 'in-touch' | 'unsure' | 'cut-off' | 'recovering';

const FEWEST_LOST = 2;

/** Tells this node's own isolation from its providers' failure, and meanwhile keeps those that silence took. */
export class Isolation {
  #state: State = 'in-touch';
  #since = 0;
  readonly #kept = new Set<Holding>();
  /** The keys of the peers that fell silent. */
  readonly #silent = new Set<string>();

  /** @param onChange is given the providers that are no longer kept. */
  constructor(
    private readonly context: SyncContext,
    private readonly onChange: (released: Holding[]) => void,
  ) {}

  get isCutOff(): boolean {
    return this.#state === 'cut-off';
  }

  /** The providers that are still kept, though a peer has been heard again. */
  get awaited(): Holding[] {
    return this.#state === 'recovering' ? [...this.#kept] : [];
  }

  /** Call it before the link's routes are reconsidered. */
  fellSilent(link: Link): void {
    if (!link.isNode || !link.mayRelay) return;
    const lately = this.context.uptime - TIMING.ping - TIMING.tick;
    const hearsOthers = this.context.openLinks.some((each) => each.isWitness && each.wasHeardSince(lately));
    if (hearsOthers) return;
    this.#silent.add(link.key);
    if (!this.#isIsolated) this.#enter('unsure');
  }

  heard(link: Link): void {
    if (!this.#isIsolated || !link.isNode || !(link.isWitness || this.#silent.has(link.key))) return;
    this.#enter(this.isCutOff ? 'recovering' : 'in-touch');
  }

  /** Whether a provider to which no route is left stays shown. */
  keeps(holding: Holding, isLostToSilence: boolean): boolean {
    if (this.#isIsolated && isLostToSilence) this.#kept.add(holding);
    return this.#kept.has(holding);
  }

  /** For a provider whose fate is known. Returns whether it was kept. */
  drop(holding: Holding): boolean {
    return this.#kept.delete(holding);
  }

  tick(): void {
    if (this.#state === 'in-touch') return;
    if (this.#state === 'unsure') return this.#decide();
    const lasted = this.context.uptime - this.#since;
    if (this.#kept.size === 0 || lasted >= (this.isCutOff ? TIMING.cutOff : TIMING.recovery)) this.#enter('in-touch');
  }

  get #isIsolated(): boolean {
    return this.#state === 'unsure' || this.#state === 'cut-off';
  }

  #decide(): void {
    const { openLinks, registry } = this.context;
    const isUndecided = (link: Link): boolean =>
      link.state === 'live' && link.isNode && link.mayRelay && !link.wasHeardSince(this.#since);
    if (openLinks.some(isUndecided)) return;
    const now = registry.clock.now();
    const lost = [...this.#kept].filter((holding) => !registry.restarts.isAwaited(holding, now));
    this.#enter(lost.length >= FEWEST_LOST ? 'cut-off' : 'in-touch');
  }

  #enter(state: State): void {
    this.#state = state;
    this.#since = this.context.uptime;
    if (state !== 'in-touch') return this.onChange([]);
    const released = [...this.#kept];
    this.#kept.clear();
    this.#silent.clear();
    this.onChange(released);
  }
}
