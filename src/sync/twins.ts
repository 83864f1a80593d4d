import { EventEmitter } from 'node:events';
import { MOST_RIVALS, isSenior, type Claim } from '../model/claim.js';
import type { SyncContext } from './context.js';
import type { Link } from './link.js';
import type { Publisher } from './publisher.js';
import type { Routes } from './routes.js';
import { TIMING } from './timing.js';

/** A rival repeats a stamp within two rounds of claims. The rest allows for a pause and the way there and back. */
const OLDEST_ECHO = 2 * TIMING.claim + TIMING.claimLasts;

/** Another run with this node's key. Times are in uptime. */
interface Rival {
  claim: Claim;
  heardAt: number;
  until: number;
  /** Whether it has repeated a recent stamp of this node's, which no replay can. */
  isProven: boolean;
}

interface TwinEvents {
  /** Another node is running with this key. */
  twin: [addresses: string[]];
  /** This node has begun to stand by or, with false, has taken over. */
  standby: [isStandingBy: boolean];
}

/**
 * Of the nodes that run with one key, only the first lets peers read its records; the others stand by. A peer's word
 * that the key is in use holds back that peer's link for a moment, and no more: only a claim signed by the key makes a node stand by.
 */
export class Twins extends EventEmitter<TwinEvents> {
  readonly #rivals = new Map<string, Rival>();
  /** Links that may not read this node's records yet, and until when. */
  readonly #held = new Map<Link, number>();
  /** Links whose peer was told that another run has its key, and when. */
  readonly #warned = new Map<Link, number>();
  #since?: number;
  #retracted?: number;
  #stamp = 0;
  #claimAt = 0;
  /** Until when it asks whether there is a twin, with no answer. */
  #askUntil = 0;
  #hasLeft = false;

  constructor(
    private readonly context: SyncContext,
    private readonly publisher: Publisher,
    private readonly routes: Routes,
  ) {
    super();
    publisher.on('rival', () => this.#ask());
    publisher.on('leaving', (backIn) => this.#leave(backIn));
  }

  /** Whether it has yet to learn if a peer was right that its key is in use. */
  get isAsking(): boolean {
    return (
      this.#held.size > 0 && !this.publisher.isStandingBy && [...this.#held.keys()].some((link) => !link.isUninvited)
    );
  }

  /** For a new link: the run that this node has a route to under the peer's key, if any. */
  holderFor(link: Link): string | undefined {
    const { registry, role, uptime } = this.context;
    const holding = registry.holdings.get(link.key);
    if (role !== 'serve' || !holding?.presence?.running || !this.routes.hasRoute(holding)) return undefined;
    this.#warned.set(link, uptime);
    return holding.presence.run;
  }

  /** Call it before anything is offered on the link. */
  greeted(link: Link): void {
    const holder = link.hello?.holder;
    const isInUse = this.context.role === 'serve' && holder !== undefined && holder !== this.publisher.incarnation;
    link.letReadOwn(!isInUse && !this.publisher.isStandingBy);
    if (!isInUse) return;
    this.#held.set(link, this.context.uptime + TIMING.claimWait);
    this.#ask();
  }

  release(link: Link): void {
    if (this.#held.delete(link)) this.#review(link);
  }

  /** A peer has asked for this node's records, and may have them. */
  wasRead(): void {
    this.#since ??= this.context.registry.clock.now();
  }

  async take(link: Link, claim: Claim): Promise<void> {
    const isNew = await this.context.claims.take(link, claim);
    const { registry, uptime } = this.context;
    const { incarnation } = this.publisher;
    if (!isNew || claim.provider !== registry.trust.self || claim.run === incarnation || this.#hasLeft) return;
    const before = this.#rivals.get(claim.run);
    const isProven = claim.heard.some(([run, stamp]) => run === incarnation && uptime - stamp <= OLDEST_ECHO);
    if (before ? before.isProven && !isProven : this.#rivals.size >= MOST_RIVALS) return;
    if (isProven && claim.since !== undefined) this.#awaitNoOther();
    const until = uptime + (isProven ? claim.lasts : TIMING.claimLasts);
    this.#rivals.set(claim.run, { claim, heardAt: uptime, until, isProven });
    if (!before?.isProven) this.#claimSoon();
    if (!isProven) return;
    if (claim.lasts > 0) this.emit('twin', claim.multiaddrs);
    const { retracted = -1 } = claim;
    const isNews = !before?.isProven || before.claim.retracted !== retracted;
    if (isNews && retracted >= registry.holding(claim.provider).floor) this.publisher.supersede(retracted);
    this.#decide();
  }

  tick(): void {
    const { uptime, schedule } = this.context;
    this.context.claims.tick();
    this.#tellOfVacancies();
    if (this.#rivals.size > 0) this.#decide();
    for (const [link, until] of this.#held) if (uptime >= until || link.state === 'closed') this.release(link);
    if (this.#held.size > 0) schedule.tickWithin(TIMING.tick);
    if (this.#hasLeft || (this.#rivals.size === 0 && uptime >= this.#askUntil)) return;
    if (uptime >= this.#claimAt) this.#claim(TIMING.claimLasts);
    schedule.tickWithin(this.#claimAt - uptime);
  }

  /** After a power cut, the route to the run before lasts a moment. The new one need wait no longer than that. */
  #tellOfVacancies(): void {
    const { registry, uptime } = this.context;
    for (const [link, at] of this.#warned) {
      const holding = registry.holdings.get(link.key);
      const isVacant = !holding || !this.routes.hasRoute(holding);
      if (isVacant) link.outbox.urgent({ kind: 'vacant' });
      if (isVacant || uptime - at > TIMING.claimWait) this.#warned.delete(link);
    }
  }

  /** A run that said it would be back is no longer waited for once another is serving. */
  #awaitNoOther(): void {
    for (const rival of this.#rivals.values()) rival.until = Math.min(rival.until, rival.heardAt + TIMING.claimLasts);
  }

  #ask(): void {
    this.#askUntil = this.context.uptime + TIMING.claimWait;
    this.#claimSoon();
  }

  #claimSoon(): void {
    this.#claimAt = Math.min(this.#claimAt, this.#stamp + TIMING.tick);
    this.context.schedule.tickWithin(Math.max(0, this.#claimAt - this.context.uptime));
  }

  #claim(lasts: number): void {
    const { uptime } = this.context;
    this.#stamp = Math.max(Math.floor(uptime), this.#stamp + 1);
    this.#claimAt = uptime + TIMING.claim;
    const heard = [...this.#rivals].map(([run, { claim }]): [string, number] => [run, claim.stamp]);
    this.context.claims.spread(
      this.publisher.claim({ stamp: this.#stamp, heard, lasts, since: this.#since, retracted: this.#retracted }),
    );
  }

  /** Twins take over at once after a stop, and wait out a restart. */
  #leave(backIn: number): void {
    if (this.#rivals.size > 0) this.#claim(this.publisher.isStandingBy ? 0 : backIn);
    this.#hasLeft = true;
  }

  #decide(): void {
    const { uptime } = this.context;
    const own = { run: this.publisher.incarnation, since: this.#since };
    const proven = [...this.#rivals.values()].filter(({ isProven }) => isProven);
    const mustStandBy = proven.some(({ claim, until }) => uptime < until && isSenior(claim, own));
    for (const [run, { until }] of this.#rivals) if (uptime >= until) this.#rivals.delete(run);
    if (mustStandBy === this.publisher.isStandingBy || this.#hasLeft) return;
    this.publisher.isStandingBy = mustStandBy;
    if (mustStandBy) this.#giveWay();
    else this.#takeOver(Math.max(0, ...proven.map(({ claim, heardAt }) => claim.latest + Math.ceil(uptime - heardAt))));
    this.#claimSoon();
    this.emit('standby', mustStandBy);
  }

  #giveWay(): void {
    if (this.#since !== undefined) this.#retracted = this.publisher.latestDate;
    this.#since = undefined;
    for (const link of this.context.openLinks) this.#review(link);
  }

  /** The claims may have stopped only because this node is cut off. If so, they come again before a link answers. */
  #takeOver(rivalsLatest: number): void {
    this.#retracted = undefined;
    this.publisher.supersede(rivalsLatest);
    for (const link of this.context.openLinks) void link.barrier().then(() => this.#review(link));
  }

  #review(link: Link): void {
    const readsOwn = !this.publisher.isStandingBy && !this.#held.has(link);
    if (readsOwn === link.readsOwn || !link.hello) return;
    link.letReadOwn(readsOwn);
    this.routes.offerOwn(link);
  }
}
