import { EventEmitter } from 'node:events';
import type { Verifier } from '../model/keys.js';
import type { Share } from '../model/types.js';
import type { Holding } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { BlindSpots } from './blind-spots.js';
import { Budgets, COST } from './budget.js';
import { CatchUp } from './catch-up.js';
import { Claims } from './claims.js';
import { ClockSteps, type ClockStep } from './clock-steps.js';
import type { Role, SyncContext } from './context.js';
import { passOn } from './credential-exchange.js';
import { dispatch, type Parts } from './dispatch.js';
import { Feed } from './feed.js';
import { parseFrame, type FrameOf } from './frames.js';
import { Handshake } from './handshake.js';
import { Heartbeat } from './heartbeat.js';
import { Intake } from './intake.js';
import { Isolation } from './isolation.js';
import type { Link, Wire } from './link.js';
import { Liveness } from './liveness.js';
import { LostProviders } from './lost-providers.js';
import type { Publisher } from './publisher.js';
import { Routes } from './routes.js';
import { Schedule } from './schedule.js';
import { slowReaders } from './slow-readers.js';
import { TIMING } from './timing.js';
import { Twins } from './twins.js';
import { Waking } from './waking.js';

export interface ReplicaOptions {
  registry: Registry;
  publisher: Publisher;
  role: Role;
  share: () => Share;
  verify: Verifier;
  /** In [0, 1). */
  random: () => number;
}

/** `refused` may be a firewall's doing. `down`: it is certain that nothing listens where the node did. */
type DialOutcome = 'no-address' | 'unanswered' | 'refused' | 'down';

interface ReplicaEvents {
  /** A peer has said hello, and can still be referred elsewhere at no cost. */
  hello: [link: Link];
  /** It has been offered what this node holds. */
  linked: [link: Link];
  unlinked: [link: Link];
  /** A frame was handled or a link lost, so `isSyncing`, `isCutOff` or `backlog` may have changed. */
  step: [];
  /** `schedule.untilTick` has been shortened. */
  sooner: [];
  clock: [event: ClockStep];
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
  readonly claims: Claims;
  readonly twins: Twins;
  readonly waking: Waking;
  readonly blindSpots: BlindSpots = new BlindSpots(this);
  readonly lost: LostProviders = new LostProviders(this);
  readonly links = new Set<Link>();
  readonly budgets: Budgets;
  readonly schedule: Schedule;
  configured: ReadonlySet<string> = new Set();
  startRound?: number;
  readonly #catchUp = new CatchUp(this);
  readonly #isolation = new Isolation(this, (released) => {
    for (const holding of released) this.#routes.update(holding);
    this.emit('step');
  });
  readonly #routes: Routes = new Routes(this, this.#isolation, this.#catchUp);
  readonly #liveness = new Liveness(this, this.links, this.#routes, this.#isolation);
  readonly #handshake: Handshake;
  readonly #parts: Parts;

  constructor(private readonly options: ReplicaOptions) {
    super();
    const { registry, role, publisher, verify, random } = options;
    this.registry = registry;
    this.role = role;
    this.publisher = publisher;
    this.intake = new Intake(this, this.#routes, this.#catchUp, publisher, verify);
    this.budgets = new Budgets(registry.clock.source);
    this.schedule = new Schedule(registry.clock.source, () => this.emit('sooner'));
    this.waking = new Waking(this);
    this.claims = new Claims(this, verify);
    this.twins = new Twins(this, publisher, this.#routes);
    const heartbeat = new Heartbeat(this);
    const feed = new Feed(this, heartbeat, () => this.twins.wasRead());
    const clockSteps = new ClockSteps(registry, publisher, (step) => {
      this.intake.compareEverything();
      this.emit('clock', step);
    });
    this.#parts = { routes: this.#routes, intake: this.intake, twins: this.twins, feed, heartbeat, clockSteps };
    this.#handshake = new Handshake(this, { ...this.#parts, publisher, random });

    registry.on('stored', (holding, entry, origin) => {
      this.blindSpots.arrived(holding, entry.slot);
      this.#routes.reconsiderAudience(holding);
      feed.spread(holding, entry, origin);
      this.#stir();
    });
    registry.on('change', (before, after, reason) => {
      if (after) this.blindSpots.arrived(after.holding, after.id);
      else if (before && reason) this.blindSpots.removed(before, reason);
    });
    registry.on('presence', (holding, before) => this.blindSpots.announced(holding, before));
    registry.on('forgotten', (holding) => this.#forget(holding));
    registry.trust.on('change', () => this.#applyTrust());
    registry.trust.on('learn', (learned) => passOn(this, learned));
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

  /** Whether, after being cut off, it still shows a provider that it has not heard of since. */
  get isRecovering(): boolean {
    return this.#isolation.awaited.some((holding) => !this.#routes.reaches(holding));
  }

  get openLinks(): Link[] {
    return [...this.links].filter((link) => link.state !== 'closed');
  }

  get isSyncing(): boolean {
    for (const link of this.links) if (link.state === 'live' && !link.isUninvited && !link.introduced) return true;
    return this.#catchUp.isFetching || this.twins.isAsking;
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

  /** Tells peers how far its start has got or, with no round, that it has caught up. */
  announceRound(round?: number): void {
    this.startRound = round;
    for (const link of this.openLinks) link.outbox.inOrder({ kind: 'start', round });
  }

  /** How many other providers it has a route to. */
  get routeCount(): number {
    return this.#routes.activeCount;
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
    const link = this.#handshake.open(wire);
    this.links.add(link);
    this.#stir();
    return link;
  }

  /** Bytes arrived, even if they do not complete a frame. */
  heard(link: Link): void {
    this.#liveness.heard(link);
  }

  /** Handles one frame. Wait for it, and for `budgets.delay`, before passing the link's next. Rejects if the peer broke the protocol. */
  async receive(link: Link, bytes: Buffer): Promise<void> {
    if (link.state === 'closed' || link.referral) return;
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
    } else if (frame.kind === 'claim') {
      await this.twins.take(link, frame.claim);
    } else if (frame.kind === 'hello') {
      this.#greet(link, frame);
    } else {
      dispatch(this, this.#parts, link, frame);
    }
    this.emit('step');
  }

  close(link: Link, reason: string): void {
    link.wire.close(reason);
    this.disconnect(link);
  }

  /** The stream has ended. */
  disconnect(link: Link): void {
    if (link.state === 'closed') return;
    this.#liveness.closed(link);
    this.#stir();
    this.#catchUp.dropLink(link);
    this.#routes.linkChanged(link, false);
    this.emit('unlinked', link);
    this.emit('step');
  }

  dialFailed(key: string, outcome: DialOutcome): void {
    const holding = this.registry.holdings.get(key);
    if (holding && outcome === 'unanswered') this.lost.unanswered(holding);
    if (holding && (outcome === 'refused' || outcome === 'down')) this.lost.refused(holding);
    if (outcome === 'down') this.waking.drop(key);
    this.#liveness.dialFailed(key, outcome === 'down');
  }

  /** Does what has come due. Returns whether `work` has more. */
  tick(): boolean {
    const { registry, publisher, schedule } = this;
    const { clockSteps, heartbeat, feed } = this.#parts;
    // A command is there to wait for something, so it is never idle.
    clockSteps.tick(schedule.ticked(this.role === 'serve' ? TIMING.ping : TIMING.tick));
    this.waking.tick();
    registry.trust.tick();
    for (const link of slowReaders(this)) this.close(link, 'it does not read what it is sent');
    heartbeat.tick();
    this.#liveness.tick((link, reason) => this.close(link, reason));
    for (const part of [this.#isolation, this.#routes, this.twins, this.#catchUp, feed, this.budgets]) part.tick();
    this.lost.tick();
    this.blindSpots.tick();
    const hasMore = this.work();
    schedule.tickWithin(Math.max(Math.min(publisher.nextDue, registry.nextDue) - registry.clock.now(), TIMING.tick));
    this.emit('step');
    return hasMore;
  }

  /** Does a slice of any large job. Returns whether more is waiting. */
  work(): boolean {
    return [this.publisher.work(), this.registry.work()].includes(true);
  }

  #greet(link: Link, hello: FrameOf<'hello'>): void {
    this.emit('hello', link);
    if (link.referral) return;
    const spare = this.#handshake.spareOf(link);
    if (spare) this.close(spare, 'a second link to the same node');
    if (spare === link) return;
    this.#parts.clockSteps.compare(hello.time);
    this.#handshake.answer(link);
    this.emit('linked', link);
  }

  #applyTrust(): void {
    this.#reviewLinks();
    this.intake.applyTrust(this.openLinks);
  }

  #reviewLinks(): void {
    this.#stir();
    this.#handshake.reviewTrust();
  }

  /** Something has happened, whose consequences the next tick sees to. */
  #stir(): void {
    this.schedule.tickWithin(TIMING.tick);
  }

  #forget(holding: Holding): void {
    this.#routes.forget(holding);
    this.#catchUp.forget(holding);
    for (const link of this.links) link.follows.delete(holding);
  }
}
