import type { Holding } from '../registry/holding.js';
import type { CatchUp } from './catch-up.js';
import type { SyncContext } from './context.js';
import { MAX_HOPS, NO_ROUTE, REROUTING } from './frames.js';
import type { Isolation } from './isolation.js';
import type { Link } from './link.js';
import { RelayRestart } from './relay-restart.js';
import { TIMING } from './timing.js';

/** All that decides what each peer is told about one provider. */
interface Offer {
  audience: 'nobody' | 'trusted' | 'anyone';
  /** This node's distance from the provider, if it has a route. */
  hops?: number;
  via?: Link;
  /** Links that could still yield a route: none, one, or several. */
  fallback?: Link | 'several';
}

/**
 * `active`: it goes through `via`. `hold-down`: it got worse, and the other offers may be echoes of this node's own.
 * `grace`: no link offers one, but one is expected. `stale`: silence took it, and the fault may be this node's own.
 * `bridged`: its relay is restarting, and it is still offered as it was. `lost`: there is none.
 * `returning`: there is one again, but what is held of the provider may be out of date.
 */
type RouteState = 'active' | 'bridged' | 'hold-down' | 'grace' | 'stale' | 'lost' | 'returning';

const WAITING: RouteState[] = ['bridged', 'hold-down', 'grace', 'returning'];

interface Route extends Offer {
  state: RouteState;
  holdUntil: number;
  graceUntil?: number;
  returnsAt?: number;
  relayRestart?: RelayRestart;
  /** This node saw the provider's own link fail, so it passes on no fallback that it merely heard of. */
  sawFailure: boolean;
}

function sameOffer(a: Offer, b: Offer): boolean {
  return a.audience === b.audience && a.hops === b.hops && a.via === b.via && a.fallback === b.fallback;
}

/**
 * Liveness, as distance-vector routing. Each peer says how far it is from each provider; a provider is reachable while
 * any live link offers a route, and its changes are followed along the shortest. A peer speaks only for its own link,
 * so none can hide a provider that another still reaches.
 */
export class Routes {
  readonly #routes = new Map<Holding, Route>();
  /** Routes with a hold-down or a grace period running. */
  readonly #waiting = new Set<Holding>();
  readonly #active = new Set<Holding>();

  constructor(
    private readonly context: SyncContext,
    private readonly isolation: Isolation,
    private readonly catchUp: Pick<CatchUp, 'follow' | 'offered'>,
  ) {}

  get activeCount(): number {
    return this.#active.size;
  }

  hasRoute(holding: Holding): boolean {
    return this.#routes.get(holding)?.hops !== undefined;
  }

  /** Unlike a holding's `reachable`, this leaves out providers that are only being kept. */
  reaches(holding: Holding): boolean {
    return holding.reachable && this.#routes.get(holding)?.state !== 'stale';
  }

  /** Whether some provider is offered on this link and on no other. */
  dependsOn(link: Link): boolean {
    const others = this.context.openLinks.filter((each) => each !== link);
    return [...this.#active].some(({ key }) => link.hopsTo(key) > 0 && others.every((each) => each.hopsTo(key) <= 0));
  }

  /** Tells a peer of every provider that it may read. */
  offerAll(link: Link): void {
    for (const [holding, route] of this.#routes) {
      const hops = this.#offerTo(link, holding, route);
      if (hops !== null) link.outbox.route(holding.key, hops);
    }
  }

  /** Offers this node's own key, or takes that back, as `readsOwn` now says. */
  offerOwn(link: Link): void {
    const { registry } = this.context;
    const holding = registry.holding(registry.trust.self);
    link.outbox.route(holding.key, this.#offerTo(link, holding, this.#routeFor(holding)));
  }

  /** Takes back what a peer was told while it could read more. */
  retractAll(link: Link): void {
    for (const [{ key }, { audience }] of this.#routes)
      if (audience === 'trusted' || (audience === 'anyone' && link.isShutOut)) link.outbox.route(key, null);
  }

  /** Reconsiders each provider that a link offered, after its state or its standing changed. */
  linkChanged(link: Link, failed: boolean): void {
    for (const key of link.offers.keys()) {
      const holding = this.context.registry.holdings.get(key);
      if (!holding) continue;
      if (failed && key === link.key) this.#routeFor(holding).sawFailure = true;
      this.update(holding);
    }
  }

  /** The provider's node is known to be down, so it is not kept for a silence. */
  refused(holding: Holding): void {
    this.context.lost.drop(holding);
    if (!this.isolation.drop(holding)) return;
    this.#routeFor(holding).via = undefined;
    this.update(holding);
  }

  /** A link has sent all that this node lacked of a provider. */
  caughtUp(holding: Holding, link: Link): void {
    const route = this.#routes.get(holding);
    if (route?.state !== 'returning' || route.via !== link) return;
    route.returnsAt = 0;
    this.update(holding);
  }

  forget(holding: Holding): void {
    const route = this.#routes.get(holding);
    if (route) this.#announce(holding, route, { audience: 'nobody' });
    this.isolation.drop(holding);
    this.#routes.delete(holding);
    this.#active.delete(holding);
    this.#waiting.delete(holding);
  }

  tick(): void {
    for (const holding of [...this.#waiting]) this.update(holding);
    if (this.#waiting.size > 0) this.context.schedule.tickWithin(TIMING.tick);
  }

  /** Called for every record stored, so it returns at once unless who may hear of the provider has changed. */
  reconsiderAudience(holding: Holding): void {
    if (this.#routes.get(holding)?.audience !== this.#audience(holding)) this.update(holding);
  }

  /** Most offers are one more way to a provider that already has a shorter one and others to spare, and change nothing. */
  offerChanged(holding: Holding, link: Link): void {
    const { hops = Infinity, via, fallback } = this.#routes.get(holding) ?? {};
    const isSpare = link.hopsTo(holding.key) > hops && link !== via && fallback === 'several';
    if (!isSpare) this.update(holding);
  }

  update(holding: Holding): void {
    const { registry, role } = this.context;
    const route = this.#routeFor(holding);
    const before = { ...route };
    route.audience = this.#audience(holding);
    const isSelf = holding.key === registry.trust.self;
    if (isSelf && role === 'serve') {
      route.hops = 0;
      return this.#announce(holding, before, route);
    }

    route.state = this.#nextState(holding, route);
    if (route.state !== 'returning') route.returnsAt = undefined;
    route.fallback = this.#fallback(holding, route);
    if (WAITING.includes(route.state)) this.#waiting.add(holding);
    else this.#waiting.delete(holding);
    if (route.state === 'active') this.#active.add(holding);
    else this.#active.delete(holding);
    this.#announce(holding, before, route);
    if (route.state === 'active' || route.state === 'returning') this.catchUp.follow(holding, route.via!);
    if (route.state === 'returning' && before.state !== 'returning') this.catchUp.offered(holding, route.via!);
    if (!isSelf) registry.setReachable(holding, route.state !== 'lost' && route.state !== 'returning');
  }

  #nextState(holding: Holding, route: Route): RouteState {
    const { uptime } = this.context;
    const best = this.#bestLink(holding, route);
    const hops = best?.offers.get(holding.key) ?? Infinity;
    const gotWorse = hops > (route.hops ?? Infinity);
    if (gotWorse && this.#awaitsRelay(holding, route)) return 'bridged';
    route.relayRestart = undefined;
    if (gotWorse) Object.assign(route, { hops: undefined, holdUntil: uptime + TIMING.holdDown });
    route.graceUntil = best ? undefined : (route.graceUntil ?? uptime + TIMING.grace);
    if (hops === 1 || !holding.standing.trusted) this.isolation.drop(holding);
    if (!best) {
      const isNews = ['active', 'bridged', 'hold-down'].includes(route.state);
      if (isNews && route.via) this.context.lost.add(holding, route.via);
      const isLostToSilence = holding.standing.trusted && holding.reachable && route.via?.state === 'silent';
      if (this.isolation.keeps(holding, isLostToSilence)) return 'stale';
      const isExpected = holding.standing.trusted && holding.reachable && this.#expectsRoute(holding, route);
      return isExpected && uptime < route.graceUntil! ? 'grace' : 'lost';
    }
    if (gotWorse || (uptime < route.holdUntil && hops > 1)) return 'hold-down';
    route.via = best;
    if (this.#isReturning(holding, route)) return 'returning';
    Object.assign(route, { hops, holdUntil: 0 });
    route.sawFailure &&= this.context.openLinks.some(({ key, state }) => key === holding.key && state === 'silent');
    return 'active';
  }

  /** A twin that gives way takes its offer back before the one that it gives way to can make its own. */
  #expectsRoute(holding: Holding, { via }: Route): boolean {
    return (
      this.#offering(holding).length > 0 || (via?.state === 'live' && this.context.claims.isContested(holding.key))
    );
  }

  /** Otherwise a crashed provider's old services would be shown again, until word of its new run arrived. */
  #isReturning(holding: Holding, route: Route): boolean {
    const { uptime, registry } = this.context;
    if (holding.services.size === 0 || !registry.isUnreachable(holding, registry.clock.now())) return false;
    route.returnsAt ??= uptime + TIMING.returning;
    return uptime < route.returnsAt;
  }

  #awaitsRelay({ key, standing }: Holding, route: Route): boolean {
    if (!standing.trusted || !route.via || route.via.key === key) return false;
    route.relayRestart ??= RelayRestart.of(this.context, route.via.key);
    return route.relayRestart?.lasts() ?? false;
  }

  #fallback(holding: Holding, { state, sawFailure }: Route): Offer['fallback'] {
    const [first, second] = this.#offering(holding).filter((link) => {
      const isFirm = link.state === 'live' && link.offers.get(holding.key) !== REROUTING;
      return isFirm || (state !== 'lost' && (!sawFailure || link.state === 'closed'));
    });
    return second ? 'several' : first;
  }

  /** The links that have a route or expect one, and those being redialled that had one. */
  #offering({ key }: Holding): Link[] {
    return [...this.context.links].filter((link) => link.state !== 'silent' && link.hopsTo(key) > NO_ROUTE);
  }

  #routeFor(holding: Holding): Route {
    return this.#routes.getOrInsertComputed(holding, () => ({
      state: 'lost',
      audience: 'nobody',
      holdUntil: 0,
      sawFailure: false,
    }));
  }

  /** A provider is offered once something of it is held: only its presence says whether strangers may hear of it. */
  #audience(holding: Holding): Offer['audience'] {
    const { registry, role, share } = this.context;
    if (role !== 'serve' || holding.isEmpty || !holding.standing.trusted) return 'nobody';
    return registry.mayShare(holding, share, false) ? 'anyone' : 'trusted';
  }

  /** The shortest offer. Among equals: the newest link to the provider itself, else a trusted peer, else no change. */
  #bestLink(holding: Holding, route: Route): Link | undefined {
    if (!holding.standing.trusted) return undefined;
    let best: Link | undefined;
    let lowest = Infinity;
    for (const link of this.context.links) {
      const hops = link.hopsTo(holding.key);
      if (hops < 1 || link.state !== 'live') continue;
      const cost = hops === 1 ? 0 : 4 * hops + (link.trusted ? 0 : 2) + (link === route.via ? 0 : 1);
      if (cost <= lowest) [best, lowest] = [link, cost];
    }
    return best;
  }

  #offerTo(link: Link, holding: Holding, { audience, hops, via, fallback }: Offer): number | null {
    if (audience === 'nobody' || link.isShutOut || (audience === 'trusted' && !link.trusted)) return null;
    if (!link.hello || link.referral || (link.isNode && link.key === holding.key)) return null;
    if (hops === 0 && !link.readsOwn) return null;
    if (hops !== undefined && link !== via) return hops < MAX_HOPS ? hops + 1 : NO_ROUTE;
    return fallback && fallback !== link ? REROUTING : NO_ROUTE;
  }

  #announce(holding: Holding, before: Offer, after: Offer): void {
    if (sameOffer(before, after)) return;
    for (const link of this.context.links) {
      const hops = this.#offerTo(link, holding, after);
      if (link.state !== 'closed' && hops !== this.#offerTo(link, holding, before))
        link.outbox.route(holding.key, hops);
    }
  }
}
