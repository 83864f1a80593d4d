import { LIMITS } from '../model/limits.js';
import { NODE_NOTE_ID } from '../model/node-note.js';
import type { Presence } from '../model/records.js';
import type { Absence } from '../registry/absences.js';
import type { Decision } from '../registry/admission.js';
import type { Held, Holding } from '../registry/holding.js';
import type { SyncContext } from './context.js';
import { behindSkewedRelays } from './skewed-relays.js';
import { MOST_SERVICES, Spot, type Blindness, type Test, type Unseen } from './spot.js';
import { TIMING } from './timing.js';

/** A service that was due to expire this long ago was overtaken by a step of the clock. */
const OVERDUE = 2000;
const MOST_REFUSED = 2 * MOST_SERVICES;

/** The services that this node does not show, and does not know to be gone. It cannot say "none" where one might match. */
export class BlindSpots {
  /** By provider: services that are refused, expired or void for their dates alone, or are passing between twins. */
  readonly #spots = new Map<string, Spot>();
  /** The providers that this node has known other than in the middle of a restart. */
  readonly #knownWhole = new WeakSet<Holding>();
  /** Nothing is known of their services, so any lookup might match one. */
  #behindSkew: string[] = [];
  #prunedAt = 0;

  constructor(private readonly context: SyncContext) {}

  /** The providers that it cannot answer for. */
  get keys(): string[] {
    const { registry, lost } = this.context;
    return [
      ...this.#matching(() => true).map(([key]) => registry.trust.lineage.current(key)),
      ...lost.current.map(([key]) => key),
      ...this.#behindSkew,
      ...registry.restarts.successors,
    ];
  }

  get isClear(): boolean {
    return this.#spots.size + this.context.lost.current.length + this.#behindSkew.length === 0 && this.#behindBy < 0;
  }

  /**
   * Why a service that passes a test may be missing, if one may be.
   * @param provider the key that the test asks for, if it asks for one.
   */
  causeFor(test: Test, provider?: string): Blindness | undefined {
    const { registry, lost } = this.context;
    if (provider && registry.restarts.successors.includes(provider)) return 'readvertising';
    const behindBy = this.#behindBy;
    if (behindBy > LIMITS.clockSkew / 4) return 'provider-skew';
    if (behindBy >= 0 && this.#hasJustExpired(test)) return 'late-renewal';
    if (provider === registry.trust.self) return this.#matching(test).find(([key]) => key === provider)?.[1].cause;
    const [, found] = this.#matching(test)[0] ?? lost.current.find(([, loss]) => loss.hadServices) ?? [];
    return found?.cause ?? (this.#behindSkew.length > 0 ? 'relay-skew' : undefined);
  }

  /** Takes the fate of a record from a peer whose word on its provider counts. */
  decided({ outcome, parsed }: Decision): void {
    const { registry, uptime } = this.context;
    if (!parsed || parsed.provider === registry.trust.self) return;
    if (parsed.kind === 'withdrawal') this.#spots.get(parsed.provider)?.delete(parsed.slot, uptime);
    if (parsed.kind === 'descriptor' && (outcome === 'clock-skew' || outcome === 'expired'))
      this.#add({ ...parsed.record, version: parsed.version }, 'provider-skew', parsed.record.ttl, MOST_REFUSED);
  }

  /** A record has been stored, or a service shown. That settles its slot, unless it is hidden for want of a route. */
  arrived(holding: Holding, slot: string): void {
    const { registry, uptime } = this.context;
    if (this.#spots.size > 0 && (slot === NODE_NOTE_ID || !registry.isUnreachable(holding, registry.clock.now())))
      for (const key of registry.trust.lineage.ancestors(holding.key)) this.#spots.get(key)?.delete(slot, uptime);
    if (slot === NODE_NOTE_ID) this.#noted(holding);
  }

  /** A floor voids a provider's services at once, and they take time to come again. */
  announced(holding: Holding, before: Presence | undefined): void {
    if (holding.floor <= (before?.floor ?? 0)) return;
    for (const { key, services } of [holding, ...this.context.registry.restarts.succeededBy(holding.key)]) {
      if (services.size > 0 && this.#isRunning(key)) this.#spotOf(key, 'readvertising');
      this.#spots.get(key)?.linger(this.context.uptime);
    }
  }

  /** After a step of this host's clock, the doubt covers the time until the descriptor has come again and been refused. */
  removed(held: Held, reason: Absence): void {
    const { registry, claims } = this.context;
    const { clock, restarts } = registry;
    const isOverdue = reason === 'expired' && clock.now() - held.expiresAt > OVERDUE;
    const isVoid = reason === 'restarted' || (reason === 'rotated' && restarts.signerOf(held.providerPubkey)?.floor);
    if (isOverdue || reason === 'clock-skew') this.#add(held, 'provider-skew', TIMING.longestDeferral);
    else if (reason === 'expired' && this.#isRenewed(held)) this.#add(held, 'late-renewal', TIMING.lateRenewal);
    else if (isVoid) this.#add(held, 'readvertising', 0);
    else if (reason === 'unreachable' && claims.isContested(held.providerPubkey))
      this.#add(held, 'readvertising', TIMING.claimLasts + TIMING.claim);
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
    for (const [key, spot] of this.#spots) {
      if (registry.restarts.isResuming(key, registry.clock.now())) continue;
      if (!spot.prune(uptime, registry.holdings.get(key)?.floor ?? 0)) this.#spots.delete(key);
    }
  }

  /** A node that meets a provider in the middle of its restart lacks what others were asked to keep, until the next note. */
  #noted(holding: Holding): void {
    const { registry, uptime } = this.context;
    const { key, node, standing } = holding;
    if (!node?.resuming || registry.restarts.succeededBy(key).length > 0) this.#knownWhole.add(holding);
    if (this.#knownWhole.has(holding) || key === registry.trust.self || !standing.trusted || standing.isReadOnly)
      return;
    this.#spotOf(key, 'readvertising').add(NODE_NOTE_ID, { version: Infinity, until: uptime + TIMING.lateRenewal });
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
      if (held.shown && this.#isRenewed(held) && test(held)) return true;
    }
    return false;
  }

  #matching(test: Test): [string, Spot][] {
    const { registry } = this.context;
    const mayHide = (key: string, spot: Spot): boolean =>
      registry.isUnderReview(key) || spot.has(test, registry.trust.lineage.current(key));
    return [...this.#spots].filter(([key, spot]) => this.#isRunning(key) && mayHide(key, spot));
  }

  /** Whether a node answers for it. Any other service, such as one of the original Leyline's, ends by its TTL. */
  #isRenewed({ holding }: Held): boolean {
    return holding.presence?.running === true && this.#isRunning(holding.key);
  }

  /**
   * Whether a provider is running, under any key, or is about to be again, as after a restart or when a twin takes
   * over. A command that asks has no routes, and is told only of providers that are running.
   */
  #isRunning(key: string): boolean {
    const { registry, role, claims } = this.context;
    const { trust, restarts, holdings, clock } = registry;
    if (!trust.trusts(trust.lineage.current(key)) || (key === trust.self && role !== 'serve')) return false;
    const [holding, signer] = [holdings.get(key), restarts.signerOf(key)];
    const isAwaited = holding !== undefined && restarts.isAwaited(holding, clock.now());
    const isUp = signer?.reachable === true || isAwaited || claims.isContested(key);
    return role === 'ask' || (isUp && signer?.presence?.running !== false);
  }

  #spotOf(key: string, cause: Blindness): Spot {
    return this.#spots.getOrInsertComputed(key, () => new Spot(cause));
  }

  #add(service: Unseen & { version: number }, cause: Blindness, lasts: number, most?: number): void {
    const { registry, uptime } = this.context;
    const { providerPubkey: key, id, version } = service;
    if (!this.#isRunning(key)) return;
    const spot = this.#spotOf(key, cause);
    // A wrong clock also explains late renewals.
    if (cause === 'provider-skew') spot.cause = cause;
    const until = uptime + Math.min(lasts, LIMITS.maxTtl);
    // An empty answer may have been cached.
    if (spot.add(id, { facts: service, version, until }, most)) registry.revision++;
  }
}
