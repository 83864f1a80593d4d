import { LIMITS } from '../model/limits.js';
import type { Absence } from '../registry/absences.js';
import type { Decision } from '../registry/admission.js';
import type { Held } from '../registry/holding.js';
import type { SyncContext } from './context.js';
import { behindSkewedRelays } from './skewed-relays.js';
import { MOST_SERVICES, Spot, type Blindness, type Test, type Unseen } from './spot.js';
import { TIMING } from './timing.js';

/** A service that was due to expire this long ago was overtaken by a step of the clock. */
const OVERDUE = 2000;

/** Whether a running node answers for it. Any other service, such as one of the original Leyline's, ends by its TTL. */
function isRenewed({ holding }: Held): boolean {
  return holding.reachable && holding.presence?.running === true;
}

/** The services that this node does not show, and does not know to be gone. It cannot say "none" where one might match. */
export class BlindSpots {
  /** Services of running providers that are refused or expired, for their dates alone. */
  readonly #misdated = new Map<string, Spot>();
  /** Nothing is known of their services, so any lookup might match one. */
  #behindSkew: string[] = [];
  #prunedAt = 0;

  constructor(private readonly context: SyncContext) {}

  /** The providers that it cannot answer for. */
  get keys(): string[] {
    return [...[...this.#misdatedNow(), ...this.context.lost.current].map(([key]) => key), ...this.#behindSkew];
  }

  get isClear(): boolean {
    return this.#misdated.size + this.context.lost.current.length + this.#behindSkew.length === 0 && this.#behindBy < 0;
  }

  /** Why a service that passes a test may be missing, if one may be. */
  causeFor(test: Test): Blindness | undefined {
    const behindBy = this.#behindBy;
    if (behindBy > LIMITS.clockSkew / 4) return 'provider-skew';
    if (behindBy >= 0 && this.#hasJustExpired(test)) return 'late-renewal';
    const [, found] =
      this.#misdatedNow().find(([, spot]) => spot.has(test)) ??
      this.context.lost.current.find(([, loss]) => loss.hadServices) ??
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

  reviewRelays(): void {
    const keys = behindSkewedRelays(this.context);
    // An empty answer may have been cached.
    if (keys.length > this.#behindSkew.length) this.context.registry.revision++;
    this.#behindSkew = keys;
  }

  tick(): void {
    const { uptime, registry } = this.context;
    this.reviewRelays();
    if (uptime - this.#prunedAt < TIMING.ping) return;
    this.#prunedAt = uptime;
    for (const [key, spot] of this.#misdated) {
      spot.prune(uptime, registry.holdings.get(key)?.floor ?? 0);
      if (spot.services.size === 0) this.#misdated.delete(key);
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

  #misdatedNow(): [string, Spot][] {
    return [...this.#misdated].filter(([key]) => this.#isRunning(key));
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
