import type { Holding } from '../registry/holding.js';
import type { SyncContext } from './context.js';
import type { Link } from './link.js';
import type { Blindness } from './spot.js';
import { TIMING } from './timing.js';

interface Loss {
  cause: Blindness;
  /** A peer that offered nothing, such as a laptop that only looks things up, leaves nothing in doubt. */
  hadServices: boolean;
  /** Whether a refused dial is knowledge enough, as it is for a provider that was known to be gone. */
  endsOnRefusal: boolean;
  /** Whether its link fell silent or was reset, which may be this node's own fault. */
  isCut: boolean;
}

/** Providers that are out of reach, and may offer anything by now. They count only while no trusted peer is heard, since one would know. */
export class LostProviders {
  readonly #losses = new Map<string, Loss>();
  /** Those that have been in doubt since they last answered. It outlasts the loss, so that further silence does not renew that. */
  readonly #doubted = new WeakSet<Holding>();
  #lostAt = 0;
  /** Set once no trusted peer was left, and until the next has been synced with. */
  #wasAlone = false;
  /** When it first synced with a trusted peer again. */
  #informedAt?: number;

  constructor(private readonly context: SyncContext) {}

  /** The losses that count now, by key. */
  get current(): [string, Loss][] {
    return this.#losses.size > 0 && this.#isAlone ? [...this.#losses] : [];
  }

  /** Whether it has lost several providers in a way that one firewall explains. */
  get isCutOff(): boolean {
    return this.#losses.size > 1 && this.current.filter(([, { isCut }]) => isCut).length > 1;
  }

  /** The last route to a provider has gone. It went through `via`. */
  add(holding: Holding, via: Link): void {
    const { registry } = this.context;
    const isCut = via.state === 'silent' || via.wasReset;
    const isRelayed = via.key !== holding.key;
    const isExplained = !holding.presence?.running || registry.restarts.isAwaited(holding, registry.clock.now());
    this.#doubted.delete(holding);
    if (isExplained || !(isCut || (isRelayed && via.state === 'closed'))) return;
    const cause = isRelayed ? 'relay-lost' : 'provider-lost';
    this.#doubt(holding, { cause, hadServices: this.#hadServices(holding), endsOnRefusal: false, isCut });
  }

  /** A provider that was known to be gone cannot be asked now, so it may have come back unseen. */
  unanswered(holding: Holding): void {
    if (this.#hasWitness || holding.reachable || !holding.standing.trusted || this.#doubted.has(holding)) return;
    if (this.#hadServices(holding))
      this.#doubt(holding, { cause: 'provider-lost', hadServices: true, endsOnRefusal: true, isCut: false });
  }

  refused(holding: Holding): void {
    if (this.#losses.get(holding.key)?.endsOnRefusal === false) return;
    this.#doubted.delete(holding);
    this.drop(holding);
  }

  /** For a provider whose fate is known. */
  drop({ key }: Holding): void {
    this.#losses.delete(key);
  }

  tick(): void {
    if (this.#losses.size > 0) this.#review();
    this.#wasAlone &&= this.#losses.size > 0;
  }

  get #hasWitness(): boolean {
    return this.context.openLinks.some((link) => link.isWitness && link.state === 'live');
  }

  get #isAlone(): boolean {
    return this.#wasAlone || !this.#hasWitness;
  }

  #hadServices({ key, services }: Holding): boolean {
    const gone = this.context.registry.absences.services.values();
    return services.size > 0 || gone.some(({ providerPubkey }) => providerPubkey === key);
  }

  #doubt(holding: Holding, loss: Loss): void {
    loss.isCut ||= this.#losses.get(holding.key)?.isCut ?? false;
    this.#losses.set(holding.key, loss);
    this.#doubted.add(holding);
    this.#lostAt = this.context.uptime;
    this.#informedAt = undefined;
    this.context.registry.revision++;
  }

  #review(): void {
    const { uptime, openLinks, registry, isSyncing } = this.context;
    const isHeard = openLinks.some((link) => link.isWitness && link.wasHeardSince(this.#lostAt + TIMING.tick));
    const isInformed = isHeard && this.#hasWitness && !isSyncing;
    if (!this.#hasWitness) this.#informedAt = undefined;
    if (isInformed) this.#informedAt ??= uptime;
    // A relay that has only just come back knows nothing of the providers that have yet to redial it.
    const awaitsRedials = this.#wasAlone && uptime - (this.#informedAt ?? uptime) < TIMING.recovery;
    this.#wasAlone = awaitsRedials || (!isInformed && this.#isAlone);
    for (const [key, loss] of this.#losses) {
      if (isInformed) loss.isCut = false;
      const isBack = !isSyncing && openLinks.some((link) => link.state === 'live' && link.hopsTo(key) > 0);
      const isGone = isInformed && !(awaitsRedials && loss.cause === 'relay-lost');
      const isTooOld = uptime - this.#lostAt >= TIMING.cutOff;
      if (isBack || isGone || isTooOld || !registry.trust.trusts(key)) this.#losses.delete(key);
    }
  }
}
