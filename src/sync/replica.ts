import { EventEmitter } from 'node:events';
import type { Credential } from '../trust/credentials.js';
import { inParcels, unpack } from '../trust/wire.js';
import type { Verifier } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import type { Share } from '../model/types.js';
import type { Holding } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { Budgets, COST } from './budget.js';
import { CatchUp } from './catch-up.js';
import type { Role, SyncContext } from './context.js';
import { credentialSum, credentialsFor, openingFor } from './credential-exchange.js';
import { Feed } from './feed.js';
import { parseFrame, type Frame, type FrameOf } from './frames.js';
import { Heartbeat } from './heartbeat.js';
import { Intake } from './intake.js';
import { Isolation } from './isolation.js';
import { Link, type Wire } from './link.js';
import { Outbox } from './outbox.js';
import type { Publisher } from './publisher.js';
import { Routes } from './routes.js';
import { Schedule } from './schedule.js';
import { slowReaders } from './slow-readers.js';
import { TIMING } from './timing.js';

export interface ReplicaOptions {
  registry: Registry;
  publisher: Publisher;
  role: Role;
  share: () => Share;
  verify: Verifier;
  /** In [0, 1). */
  random: () => number;
}

interface ReplicaEvents {
  /** A peer has said hello. */
  linked: [link: Link];
  unlinked: [link: Link];
  /** A frame was handled or a link lost, so `isSyncing`, `isCutOff` or `backlog` may have changed. */
  step: [];
  /** `schedule.untilTick` has been shortened. */
  sooner: [];
  clock: [event: 'rewound' | 'jumped'];
}

/**
 * One node's side of `/leyline/sync/1.0.0`. It does no I/O and sets no timer: its owner hands it frames, takes frames
 * from each link's outbox, and calls `tick` when the schedule says.
 */
export class Replica extends EventEmitter<ReplicaEvents> implements SyncContext {
  readonly registry: Registry;
  readonly role: Role;
  readonly publisher: Publisher;
  readonly intake: Intake;
  readonly links = new Set<Link>();
  readonly budgets: Budgets;
  readonly schedule: Schedule;
  configured: ReadonlySet<string> = new Set();
  readonly #catchUp = new CatchUp(this);
  readonly #isolation = new Isolation(this, (released) => {
    for (const holding of released) this.#routes.update(holding);
    this.emit('step');
  });
  readonly #routes: Routes = new Routes(this, this.#isolation, (holding, via) => this.#catchUp.follow(holding, via));
  readonly #heartbeat: Heartbeat;
  readonly #feed: Feed;
  /** The registry's clock at the last tick. */
  #lastNow: number;

  constructor(private readonly options: ReplicaOptions) {
    super();
    const { registry, role, publisher } = options;
    this.registry = registry;
    this.role = role;
    this.publisher = publisher;
    this.intake = new Intake(this, this.#routes, this.#catchUp, this.publisher, options.verify);
    this.budgets = new Budgets(registry.clock.source);
    this.schedule = new Schedule(registry.clock.source, () => this.emit('sooner'));
    this.#heartbeat = new Heartbeat(this);
    this.#feed = new Feed(this, this.#heartbeat);
    this.#lastNow = registry.clock.now();

    registry.on('stored', (holding, entry, origin) => {
      this.#routes.reconsiderAudience(holding);
      this.#feed.spread(holding, entry, origin);
      this.#stir();
    });
    registry.on('forgotten', (holding) => this.#forget(holding));
    registry.trust.on('change', () => this.#applyTrust());
    registry.trust.on('learn', (learned) => this.openLinks.forEach((link) => this.#passOn(link, learned)));
    registry.trust.on('list', () => this.openLinks.forEach((link) => link.outbox.urgent({ kind: 'ask' })));
  }

  get share(): Share {
    return this.options.share();
  }

  get uptime(): number {
    return this.schedule.uptime;
  }

  /** Whether two or more providers have fallen silent and no trusted peer is heard. What it shows of them is then stale. */
  get isCutOff(): boolean {
    return this.#isolation.isCutOff;
  }

  get openLinks(): Link[] {
    return [...this.links].filter((link) => link.state !== 'closed');
  }

  /** Whether a peer has yet to say what it holds, or to hand over what this node asked for. */
  get isSyncing(): boolean {
    for (const link of this.links) if (link.state === 'live' && !link.isUninvited && !link.introduced) return true;
    return this.#catchUp.isFetching;
  }

  /** How many records trusted peers say they have yet to send. */
  get backlog(): number {
    return this.openLinks.reduce((sum, { trusted, backlog }) => sum + (trusted ? backlog : 0), 0);
  }

  /** Offers every provider restored from storage. Call it once the node is serving. */
  start(addresses: string[], resuming = false): void {
    this.publisher.start(addresses, resuming);
    for (const holding of this.registry.holdings.values()) this.#routes.update(holding);
  }

  /** Whether some link leads to a key's node. */
  reaches(key: string): boolean {
    const holding = this.registry.holdings.get(key);
    return holding !== undefined && this.#routes.reaches(holding);
  }

  setConfigured(keys: string[]): void {
    if (keys.join() === [...this.configured].join()) return;
    this.configured = new Set(keys);
    this.#reviewLinks();
  }

  connect(wire: Wire): Link {
    const { trust, clock } = this.registry;
    const outbox = new Outbox({
      now: () => clock.now(),
      random: this.options.random,
      mayRead: (holding) => this.#feed.mayRead(link, holding),
      isTrusted: () => link.trusted,
      wake: wire.wake,
    });
    const link: Link = new Link(wire, outbox, this);
    link.reviewTrust();
    this.links.add(link);
    this.#sendCredentials(link, openingFor(trust, this.share, link.key, link.outbound));
    outbox.urgent({
      kind: 'hello',
      run: this.publisher.incarnation,
      running: this.role === 'serve',
      time: clock.source.wall(),
      credentials: credentialSum(trust),
    });
    void link.barrier();
    this.#stir();
    return link;
  }

  /** Bytes arrived, even if they do not complete a frame. */
  heard(link: Link): void {
    const { state } = link;
    if (state === 'closed') return;
    link.enter('live');
    if (state === 'silent') this.#routes.linkChanged(link, false);
    this.#isolation.heard(link);
  }

  /** Handles one frame. Wait for it, and for `budgets.delay`, before passing the link's next. Rejects if the peer broke the protocol. */
  async receive(link: Link, bytes: Buffer): Promise<void> {
    if (link.state === 'closed') return;
    this.heard(link);
    const frame = parseFrame(bytes);
    this.budgets.charge(link.key, COST.frame + (frame?.kind === 'records' ? 0 : bytes.length * COST.byte));
    if (!frame) return;
    if (frame.kind !== 'ping') this.#stir();
    if (Boolean(link.hello) === (frame.kind === 'hello') && frame.kind !== 'credentials')
      throw new Error(`sent ${frame.kind} out of turn`);
    link.note(frame);
    if (frame.kind === 'records') {
      if (link.backlog > 0) this.emit('step');
      await this.intake.takeRecords(link, frame, bytes.length);
    } else {
      this.#handle(link, frame);
    }
    this.emit('step');
  }

  close(link: Link, reason: string): void {
    link.wire.close(reason);
    this.disconnect(link);
  }

  /** The stream has ended. What it offered is held open until `dialFailed`, or for the grace period. */
  disconnect(link: Link): void {
    if (link.state === 'closed') return;
    const wasSilent = link.state === 'silent';
    link.enter('closed');
    if (wasSilent || link.offers.size === 0) this.links.delete(link);
    this.#stir();
    this.#catchUp.dropLink(link);
    this.#routes.linkChanged(link, false);
    this.emit('unlinked', link);
    this.emit('step');
  }

  /** @param isDown whether its host said that nothing listens where the node did. */
  dialFailed(key: string, isDown = false): void {
    const holding = this.registry.holdings.get(key);
    if (isDown && holding) this.#routes.refused(holding);
    for (const link of this.links) if (link.key === key && link.state === 'closed') this.#discard(link);
  }

  /** Does what has come due. Returns whether `work` has more. */
  tick(): boolean {
    const { clock, trust } = this.registry;
    const now = clock.now();
    // A command is there to wait for something, so it is never idle.
    const gap = this.schedule.ticked(this.role === 'serve' ? TIMING.ping : TIMING.tick);
    // What was refused as dated ahead may be acceptable after a step forwards.
    if (now - this.#lastNow - gap > LIMITS.clockSkew / 4) this.#compareEverything('jumped');
    this.#lastNow = now;

    trust.tick();
    for (const link of slowReaders(this)) this.close(link, 'it does not read what it is sent');
    this.#heartbeat.tick();
    for (const link of this.links) this.#judgeSilence(link);
    for (const part of [this.#isolation, this.#routes, this.#catchUp, this.#feed, this.budgets]) part.tick();
    const hasMore = this.work();
    const nextDue = this.publisher.nextDue;
    this.schedule.tickWithin(Math.max(nextDue - now, TIMING.tick));
    this.emit('step');
    return hasMore;
  }

  /** Does a slice of any large job. Returns whether more is waiting. */
  work(): boolean {
    return [this.publisher.work(), this.registry.work()].includes(true);
  }

  #handle(link: Link, frame: Exclude<Frame, { kind: 'records' }>): void {
    const { trust } = this.registry;
    switch (frame.kind) {
      case 'hello':
        return this.#greet(link, frame);
      case 'ping':
        if (link.pulse.isOwed) this.#heartbeat.ping(link);
        return this.#compareClocks(frame.time);
      case 'watch':
        return link.trusted && frame.suspects.length > 0 ? this.schedule.tickWithin(0) : undefined;
      case 'credentials':
        this.budgets.charge(link.key, (frame.credentials.length + (frame.extended?.length ?? 0)) * COST.item);
        if (!trust.learn(unpack(frame), frame.more)) throw new Error('sent a forged credential');
        return;
      case 'ask':
        return this.#sendCredentials(link);
      case 'routes':
        this.budgets.charge(link.key, frame.routes.length * COST.item);
        return this.intake.takeOffers(link, frame);
      case 'follow':
        return this.#feed.setFollows(link, frame);
      case 'digest':
        return this.#feed.answer(link, frame);
      case 'done':
        return this.intake.takeDone(link, frame);
      case 'have':
        return this.intake.takeNotices(link, frame);
      case 'barrier':
        return link.answerBarrier();
      case 'ack':
        return link.acknowledge(frame);
      case 'full':
        return this.close(link, 'it has enough links');
    }
  }

  #greet(link: Link, hello: FrameOf<'hello'>): void {
    const other = this.openLinks.find(
      (each) => each !== link && each.key === link.key && each.hello?.run === hello.run,
    );
    if (other) {
      // Both ends dialled at once. Each keeps the stream that the lower key opened.
      const preferred = (each: Link): boolean => each.outbound === this.registry.trust.self < each.key;
      const spare = other.state === 'live' && preferred(other) && !preferred(link) ? link : other;
      this.close(spare, 'a second link to the same node');
      if (spare === link) return;
    }
    this.#compareClocks(hello.time);
    if (hello.credentials !== credentialSum(this.registry.trust)) this.#sendCredentials(link);
    this.budgets.charge(link.key, this.registry.holdings.size * COST.item);
    this.#routes.offerAll(link);
    if (link.isNode) this.#feed.echo(link);
    this.emit('linked', link);
  }

  #applyTrust(): void {
    this.#reviewLinks();
    this.intake.applyTrust(this.openLinks);
  }

  #reviewLinks(): void {
    this.#stir();
    for (const link of this.openLinks) {
      const { trusted: wasTrusted, isShutOut: wasShutOut, mayRelay } = link;
      link.reviewTrust();
      if (link.mayRelay !== mayRelay) this.intake.reconsider(link);
      if ((wasTrusted && !link.trusted) || (link.isShutOut && !wasShutOut)) this.#routes.retractAll(link);
      const readsMore = (link.trusted && !wasTrusted) || (wasShutOut && !link.isShutOut);
      if (!readsMore) continue;
      this.#sendCredentials(link);
      this.#routes.offerAll(link);
    }
  }

  #passOn(link: Link, learned: Credential[]): void {
    const visible = link.trusted ? learned : credentialsFor(this.registry.trust, this.share, link.key, link.outbound);
    const isNew = new Set(learned);
    this.#sendCredentials(
      link,
      visible.filter((credential) => isNew.has(credential)),
    );
  }

  #sendCredentials(link: Link, credentials?: Credential[]): void {
    if (!credentials) this.budgets.charge(link.key, this.registry.trust.current.length * COST.item);
    const chosen = credentials ?? credentialsFor(this.registry.trust, this.share, link.key, link.outbound);
    for (const parcel of inParcels(chosen)) link.outbox.urgent({ kind: 'credentials', ...parcel });
  }

  #compareClocks(peerWall: number): void {
    const { clock, holdings } = this.registry;
    if (!clock.rewind(peerWall)) return;
    this.#lastNow = clock.now();
    this.publisher.redate();
    for (const holding of holdings.values()) this.registry.review(holding);
    this.#compareEverything('rewound');
  }

  #compareEverything(why: 'rewound' | 'jumped'): void {
    this.intake.compareEverything();
    this.emit('clock', why);
  }

  /** Something has happened, whose consequences the next tick sees to. */
  #stir(): void {
    this.schedule.tickWithin(TIMING.tick);
  }

  #judgeSilence(link: Link): void {
    const { uptime } = this;
    if (link.state !== 'live') this.#stir();
    if (link.state === 'closed') return uptime - link.closedAt >= TIMING.grace ? this.#discard(link) : undefined;
    if ((this.share === 'none' || link.isShutOut) && link.isUninvited && uptime - link.openedAt > TIMING.introduction)
      return this.close(link, 'not trusted');
    if (!link.introduced && uptime - link.openedAt > TIMING.firstAck) return this.close(link, 'it never answered');
    const { lateness } = link;
    const isSuspect = lateness >= TIMING.suspect;
    if (link.state === 'silent') return lateness >= TIMING.dead ? this.close(link, 'it has fallen silent') : undefined;
    if (lateness < TIMING.silent)
      return this.schedule.tickWithin((isSuspect ? TIMING.silent : TIMING.suspect) - lateness);
    link.enter('silent');
    this.#isolation.fellSilent(link);
    this.#routes.linkChanged(link, true);
  }

  #discard(link: Link): void {
    this.links.delete(link);
    this.#routes.linkChanged(link, true);
  }

  #forget(holding: Holding): void {
    this.#routes.forget(holding);
    this.#catchUp.forget(holding);
    for (const link of this.links) link.follows.delete(holding);
  }
}
