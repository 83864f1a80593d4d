import { LIMITS } from '../model/limits.js';
import type { Absence } from '../registry/absences.js';
import type { Decision } from '../registry/admission.js';
import type { Held, Holding } from '../registry/holding.js';
import type { SyncContext } from './context.js';
import type { Link } from './link.js';
import { behindSkewedRelays } from './skewed-relays.js';
import { MOST_SERVICES, Spot, type Blindness, type Test, type Unseen } from './spot.js';
import { TIMING } from './timing.js';

/** A service that was due to expire this long ago was overtaken by a step of the clock. */
const OVERDUE = 2000;

interface Loss {
  cause: Blindness;
  /** A peer that offered nothing, such as a laptop that only looks things up, leaves nothing in doubt. */
  hadServices: boolean;
  /** Whether a refused dial is knowledge enough, as it is for a provider that was known to be gone. */
  endsOnRefusal: boolean;
}

/** Whether a running node answers for it. Any other service, such as one of the original Leyline's, ends by its TTL. */
function isRenewed({ holding }: Held): boolean {
  return holding.reachable && holding.presence?.running === true;
}

/** The services that this node does not show, and does not know to be gone. It cannot say "none" where one might match. */
export class BlindSpots {
  /** Services of running providers that are refused or expired, for their dates alone. */
  readonly #misdated = new Map<string, Spot>();
  /** They may offer anything by now. They count only while no trusted peer is heard, since one would know. */
  readonly #lost = new Map<string, Loss>();
  /** Those among them whose link fell silent or was reset, which may be this node's own fault. */
  readonly #cut = new Set<string>();
  /** Those that have been in doubt since they last answered, which further silence does not renew. */
  readonly #doubted = new WeakSet<Holding>();
  /** Nothing is known of their services, so any lookup might match one. */
  #behindSkew: string[] = [];
  #lostAt = 0;
  /** Set once no trusted peer was left, and until the next has been synced with. */
  #wasAlone = false;
  /** When it first synced with a trusted peer again. */
  #informedAt?: number;
  #prunedAt = 0;

  constructor(private readonly context: SyncContext) {}

  /** The providers that it cannot answer for. */
  get keys(): string[] {
    return [...[...this.#misdatedNow(), ...this.#lostNow()].map(([key]) => key), ...this.#behindSkew];
  }

  /** Whether it has lost several providers in a way that one firewall explains. */
  get isCutOff(): boolean {
    return this.#cut.size > 1 && this.#isAlone;
  }

  get isClear(): boolean {
    return this.#misdated.size + this.#lost.size + this.#behindSkew.length === 0 && this.#behindBy < 0;
  }

  /** Why a service that passes a test may be missing, if one may be. */
  causeFor(test: Test): Blindness | undefined {
    const behindBy = this.#behindBy;
    if (behindBy > LIMITS.clockSkew / 4) return 'provider-skew';
    if (behindBy >= 0 && this.#hasJustExpired(test)) return 'late-renewal';
    const [, found] =
      this.#misdatedNow().find(([, spot]) => spot.has(test)) ??
      this.#lostNow().find(([, loss]) => loss.hadServices) ??
      [];
    return found?.cause ?? (this.#behindSkew.length > 0 ? 'relay-skew' : undefined);
  }

  /** Takes the fate of a record from a peer whose word on its provider counts. */
  decided({ outcome, parsed }: Decision): void {
    if (!parsed) return;
    const isMisdated = outcome === 'clock-skew' || outcome === 'expired';
    if (parsed.kind === 'descriptor' && isMisdated) this.#refused(parsed.record, parsed.version, parsed.record.ttl);
    else if (parsed.kind === 'withdrawal' || outcome === 'admitted')
      this.#misdated.get(parsed.provider)?.services.delete(parsed.slot);
  }

  /** After a step of this host's clock, the doubt covers the time until the descriptor has come again and been refused. */
  removed(held: Held, reason: Absence): void {
    const isOverdue = reason === 'expired' && this.context.registry.clock.now() - held.expiresAt > OVERDUE;
    if (isOverdue || reason === 'clock-skew') this.#refused(held, held.version, TIMING.longestDeferral);
    else if (reason === 'expired' && isRenewed(held))
      this.#refused(held, held.version, TIMING.lateRenewal, 'late-renewal');
  }

  /** The last route to a provider has gone. It went through `via`. */
  lost(holding: Holding, via: Link): void {
    const { registry } = this.context;
    const isCut = via.state === 'silent' || via.wasReset;
    const isRelayed = via.key !== holding.key;
    const isExplained = !holding.presence?.running || registry.restarts.isAwaited(holding, registry.clock.now());
    this.#doubted.delete(holding);
    if (isExplained || !(isCut || (isRelayed && via.state === 'closed'))) return;
    const cause = isRelayed ? 'relay-lost' : 'provider-lost';
    this.#doubt(holding, { cause, hadServices: this.#hadServices(holding), endsOnRefusal: false });
    if (isCut) this.#cut.add(holding.key);
  }

  /** A provider that was known to be gone cannot be asked now, so it may have come back unseen. */
  unanswered(holding: Holding): void {
    if (this.#hasWitness || holding.reachable || !holding.standing.trusted || this.#doubted.has(holding)) return;
    if (this.#hadServices(holding))
      this.#doubt(holding, { cause: 'provider-lost', hadServices: true, endsOnRefusal: true });
  }

  /** A dial to a provider has ended with no link. */
  dialFailed(key: string, isRefused: boolean): void {
    const holding = this.context.registry.holdings.get(key);
    if (!holding) return;
    if (!isRefused) return this.unanswered(holding);
    if (this.#lost.get(key)?.endsOnRefusal === false) return;
    this.#doubted.delete(holding);
    this.drop(key);
  }

  /** For a provider whose fate is known. */
  drop(key: string): void {
    this.#lost.delete(key);
    this.#cut.delete(key);
  }

  reviewRelays(): void {
    const keys = behindSkewedRelays(this.context);
    // An empty answer may have been cached.
    if (keys.length > this.#behindSkew.length) this.context.registry.revision++;
    this.#behindSkew = keys;
  }

  tick(isSyncing: boolean): void {
    const { uptime, registry } = this.context;
    this.reviewRelays();
    if (this.#lost.size > 0) this.#reviewLost(isSyncing);
    this.#wasAlone &&= this.#lost.size > 0;
    if (uptime - this.#prunedAt < TIMING.ping) return;
    this.#prunedAt = uptime;
    for (const [key, spot] of this.#misdated) {
      spot.prune(uptime, registry.holdings.get(key)?.floor ?? 0);
      if (spot.services.size === 0) this.#misdated.delete(key);
    }
  }

  #hadServices({ key, services }: Holding): boolean {
    const gone = this.context.registry.absences.services.values();
    return services.size > 0 || gone.some(({ providerPubkey }) => providerPubkey === key);
  }

  #doubt(holding: Holding, loss: Loss): void {
    this.#lost.set(holding.key, loss);
    this.#doubted.add(holding);
    this.#lostAt = this.context.uptime;
    this.#informedAt = undefined;
    this.context.registry.revision++;
  }

  #reviewLost(isSyncing: boolean): void {
    const { uptime, openLinks, registry } = this.context;
    const isHeard = openLinks.some((link) => link.isWitness && link.wasHeardSince(this.#lostAt + TIMING.tick));
    const isInformed = isHeard && this.#hasWitness && !isSyncing;
    if (!this.#hasWitness) this.#informedAt = undefined;
    if (isInformed) this.#informedAt ??= uptime;
    if (isInformed) this.#cut.clear();
    // A relay that has only just come back knows nothing of the providers that have yet to redial it.
    const awaitsRedials = this.#wasAlone && uptime - (this.#informedAt ?? uptime) < TIMING.recovery;
    this.#wasAlone = awaitsRedials || (!isInformed && this.#isAlone);
    for (const [key, { cause }] of this.#lost) {
      const isBack = !isSyncing && openLinks.some((link) => link.state === 'live' && link.hopsTo(key) > 0);
      const isGone = isInformed && !(awaitsRedials && cause === 'relay-lost');
      if (isBack || isGone || uptime - this.#lostAt >= TIMING.cutOff || !registry.trust.trusts(key)) this.drop(key);
    }
  }

  /** Until the next tick, lookups leave out what has expired, and nothing has been noted of it. */
  get #behindBy(): number {
    const { registry } = this.context;
    return registry.clock.now() - registry.nextDue;
  }

  #hasJustExpired(test: Test): boolean {
    const { registry } = this.context;
    let count = 0;
    for (const held of registry.expired()) {
      if (++count > MOST_SERVICES) return true;
      if (held.shown && isRenewed(held) && test(held)) return true;
    }
    return false;
  }

  get #hasWitness(): boolean {
    return this.context.openLinks.some((link) => link.isWitness && link.state === 'live');
  }

  get #isAlone(): boolean {
    return this.#wasAlone || !this.#hasWitness;
  }

  #misdatedNow(): [string, Spot][] {
    return [...this.#misdated].filter(([key]) => this.#isRunning(key));
  }

  #lostNow(): [string, Loss][] {
    return this.#lost.size > 0 && this.#isAlone ? [...this.#lost] : [];
  }

  /** A command that asks has no routes, and is told only of providers that are running. */
  #isRunning(key: string): boolean {
    const { registry, role } = this.context;
    const holding = registry.holdings.get(key);
    const isUp = role === 'ask' || (holding?.reachable === true && holding.presence?.running !== false);
    return isUp && key !== registry.trust.self && registry.trust.trusts(key);
  }

  #refused(service: Unseen, version: number, lasts: number, cause: Blindness = 'provider-skew'): void {
    const { registry, uptime } = this.context;
    const key = service.providerPubkey;
    if (!this.#isRunning(key)) return;
    const spot = this.#misdated.get(key) ?? new Spot(cause);
    // A wrong clock also explains late renewals.
    if (cause === 'provider-skew') spot.cause = cause;
    // An empty answer may have been cached.
    if (!spot.services.has(service.id)) registry.revision++;
    spot.add(service, version, uptime + Math.min(lasts, LIMITS.maxTtl));
    this.#misdated.set(key, spot);
  }
}
