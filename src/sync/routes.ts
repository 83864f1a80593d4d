import type { Holding } from '../registry/holding.js';
import type { SyncContext } from './context.js';
import { MAX_HOPS, NO_ROUTE, REROUTING } from './frames.js';
import type { Link } from './link.js';
import { TIMING } from './timing.js';

/** All that decides what each peer is told about one provider. */
interface Offer {
  audience: 'nobody' | 'trusted' | 'anyone';
  /** This node's distance from the provider, if it has a route. */
  hops?: number;
  via?: Link;
  /** Links that could still yield a route: none, one, or several. */
  hope?: Link | 'several';
}

interface Route extends Offer {
  holdUntil: number;
  lostAt?: number;
  /** This node saw the provider's own link fail, so it passes on no hope that it merely heard of. */
  sawFailure: boolean;
}

function sameOffer(a: Offer, b: Offer): boolean {
  return a.audience === b.audience && a.hops === b.hops && a.via === b.via && a.hope === b.hope;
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

  constructor(
    private readonly context: SyncContext,
    private readonly onRoute: (holding: Holding, via: Link) => void,
  ) {}

  hasRoute(holding: Holding): boolean {
    return this.#routes.get(holding)?.hops !== undefined;
  }

  /** Tells a peer of every provider that it may read. */
  offerAll(link: Link): void {
    for (const [holding, route] of this.#routes) {
      const hops = this.#offerTo(link, holding, route);
      if (hops !== null) link.outbox.route(holding.key, hops);
    }
  }

  /** Takes back what a peer was told while it was trusted. */
  retractAll(link: Link): void {
    for (const [{ key }, { audience }] of this.#routes) if (audience === 'trusted') link.outbox.route(key, null);
  }

  /** Reconsiders each provider that a link offered, after its state changed. */
  linkChanged(link: Link, failed: boolean): void {
    for (const key of link.offers.keys()) {
      const holding = this.context.registry.holdings.get(key);
      if (!holding) continue;
      if (failed && key === link.key) this.#routeFor(holding).sawFailure = true;
      this.update(holding);
    }
  }

  forget(holding: Holding): void {
    const route = this.#routes.get(holding);
    if (route) this.#announce(holding, route, { audience: 'nobody' });
    this.#routes.delete(holding);
    this.#waiting.delete(holding);
  }

  tick(): void {
    for (const holding of [...this.#waiting]) this.update(holding);
  }

  /** Called for every record stored, so it returns at once unless who may hear of the provider has changed. */
  reconsiderAudience(holding: Holding): void {
    if (this.#routes.get(holding)?.audience !== this.#audience(holding)) this.update(holding);
  }

  /** Most offers are one more way to a provider that already has a shorter one and others to spare, and change nothing. */
  offerChanged(holding: Holding, link: Link): void {
    const { hops = Infinity, via, hope } = this.#routes.get(holding) ?? {};
    const isSpare = (link.offers.get(holding.key) ?? NO_ROUTE) > hops && link !== via && hope === 'several';
    if (!isSpare) this.update(holding);
  }

  update(holding: Holding): void {
    const { registry, role, runTime } = this.context;
    const route = this.#routeFor(holding);
    const before = { ...route };
    route.audience = this.#audience(holding);
    const isSelf = holding.key === registry.trust.self;
    if (isSelf && role === 'serve') {
      route.hops = 0;
      return this.#announce(holding, before, route);
    }

    const best = this.#bestLink(holding, route);
    const hops = best?.offers.get(holding.key) ?? Infinity;
    if (route.hops !== undefined && hops > route.hops) {
      // The remaining offers may lead back through this node. Retract, and let them be retracted in turn.
      route.hops = undefined;
      route.holdUntil = runTime + TIMING.holdDown;
    } else if (best && (runTime >= route.holdUntil || hops === 1)) {
      Object.assign(route, { hops, via: best, holdUntil: 0, sawFailure: false });
    }

    route.lostAt = best ? undefined : (route.lostAt ?? runTime);
    const inGrace = holding.reachable && runTime - (route.lostAt ?? runTime) < TIMING.grace;
    let expected = false;
    route.hope = undefined;
    for (const link of this.context.links) {
      const offer = link.offers.get(holding.key) ?? NO_ROUTE;
      if (offer === NO_ROUTE || link.state === 'silent') continue;
      expected = true;
      const isFirm = link.state === 'live' && offer !== REROUTING;
      if (isFirm || (inGrace && (!route.sawFailure || link.state === 'closed')))
        route.hope = route.hope ? 'several' : link;
    }
    const reachable = holding.standing.trusted && (best !== undefined || (inGrace && expected));

    if (route.hops === undefined && reachable) this.#waiting.add(holding);
    else this.#waiting.delete(holding);
    this.#announce(holding, before, route);
    if (route.hops !== undefined && route.via) this.onRoute(holding, route.via);
    if (!isSelf) registry.setReachable(holding, reachable);
  }

  #routeFor(holding: Holding): Route {
    let route = this.#routes.get(holding);
    if (!route) {
      route = {
        audience: 'nobody',
        hops: undefined,
        via: undefined,
        hope: undefined,
        holdUntil: 0,
        lostAt: undefined,
        sawFailure: false,
      };
      this.#routes.set(holding, route);
    }
    return route;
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
      const hops = link.offers.get(holding.key) ?? NO_ROUTE;
      if (hops < 1 || link.state !== 'live') continue;
      const cost = hops === 1 ? 0 : 4 * hops + (link.trusted ? 0 : 2) + (link === route.via ? 0 : 1);
      if (cost <= lowest) [best, lowest] = [link, cost];
    }
    return best;
  }

  #offerTo(link: Link, holding: Holding, { audience, hops, via, hope }: Offer): number | null {
    if (audience === 'nobody' || (audience === 'trusted' && !link.trusted)) return null;
    if (!link.hello || (link.isNode && link.key === holding.key)) return null;
    if (hops !== undefined && link !== via) return hops < MAX_HOPS ? hops + 1 : NO_ROUTE;
    return hope && hope !== link ? REROUTING : NO_ROUTE;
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
