import type { Holding } from '../registry/holding.js';
import { SECOND } from '../util/duration.js';
import type { SyncContext } from './context.js';
import { NO_ROUTE, type Frame, type FrameOf, type Referral } from './frames.js';
import type { Outbox } from './outbox.js';
import { Pulse } from './pulse.js';
import { TIMING } from './timing.js';

/** What replication needs from a stream to an authenticated peer. */
export interface Wire {
  key: string;
  /** Whether this node opened it. */
  outbound: boolean;
  /** Whether this node, having opened it, would do as well with a link to one of the peer's own peers. */
  referable?: boolean;
  /** The link's outbox has frames to take. */
  wake(): void;
  close(reason: string): void;
}

export type Ack = FrameOf<'ack'>;

/** `silent`: open but too quiet to believe. `closed`: kept for a moment, while the peer is redialled. */
export type LinkState = 'live' | 'silent' | 'closed';

/** This node's knowledge of one peer on one stream. Times named `…At` are in the replica's uptime. */
export class Link {
  readonly key: string;
  readonly outbound: boolean;
  readonly openedAt: number;
  state: LinkState = 'live';
  trusted = false;
  /** Blocked or revoked, so that it reads nothing. */
  isShutOut = false;
  /** Whether its word on other providers counts. A peer that is neither trusted nor configured speaks only for itself. */
  mayRelay = false;
  /** False while another node has this node's key, or may have. */
  readsOwn = true;
  /** Whether the peer has itself sent a claim to its key. */
  hasClaimed = false;
  hello?: FrameOf<'hello'>;
  /** How far the peer has got with its start, while that lasts. */
  startRound?: number;
  readonly pulse: Pulse;
  /** When it last brought a record that was new. */
  deliveredAt = 0;
  closedAt = 0;
  /** Its connection failed, where a process that ends closes it. A firewall can do that. */
  wasReset = false;
  /** Set while one of its frames is being handled or waits for its budget, during which nothing more is read from it. */
  busy = false;
  /** How many more records the peer's latest frame said it had waiting. */
  backlog = 0;
  /** How many links the peer says it has. */
  degree = 0;
  /** One end has too many links, and chose this one to go. */
  isShed = false;
  /** Set if that was before it carried anything, with whom to dial instead. */
  referral?: Referral;
  roundTrip?: number;
  fastestRoundTrip = 0;
  /** When the last barrier that it answered was sent, by the steady clock. */
  upToDateAt = -Infinity;
  /** The peer's wall clock minus our steady one, so that a step of our wall clock shows before the next ping. */
  #peerEpoch?: number;
  /** Why a record of the peer's own was last refused, to be told in the next ack. */
  #refusal?: string;

  /** The providers that the peer has records of, each with its distance through this link. */
  readonly offers = new Map<string, number>();
  /** The providers whose changes the peer wants pushed. */
  readonly follows = new Set<Holding>();
  /** Changed slots that the peer will be told of, in case its own source leaves them out. */
  readonly notices = new Map<Holding, Set<string>>();
  readonly #barriers: { sentAt: number; resolve: (ack?: Ack) => void }[] = [];

  constructor(
    readonly wire: Wire,
    readonly outbox: Outbox,
    private readonly context: SyncContext,
  ) {
    this.key = wire.key;
    this.outbound = wire.outbound;
    this.openedAt = context.uptime;
    this.pulse = new Pulse(this.openedAt);
  }

  /** Whether the peer is a running node, not a short-lived command. */
  get isNode(): boolean {
    return this.hello?.running ?? false;
  }

  /** A running node that this one trusts. */
  get isMember(): boolean {
    return this.trusted && this.isNode && !this.referral;
  }

  /** A member whose word on others counts. */
  get isWitness(): boolean {
    return this.isMember && this.mayRelay;
  }

  /** A node that leaves the serving to another with its key. */
  get isStandby(): boolean {
    return this.hasClaimed && !this.offers.has(this.key);
  }

  /** How long the peer's next ping is overdue. A slow path earns patience, up to a point. */
  get lateness(): number {
    if (this.busy) return -TIMING.ping;
    return this.pulse.lateness(this.context.uptime) - Math.min(2 * this.fastestRoundTrip, 2 * SECOND);
  }

  /** A peer that we neither trust nor chose to dial. It gets small budgets and is never waited for by a lookup. */
  get isUninvited(): boolean {
    return !this.trusted && !this.outbound;
  }

  /** Whether the first barrier is back, by when the peer has said all that it offers. */
  get introduced(): boolean {
    return this.roundTrip !== undefined;
  }

  /** A peer that is late with one ack is not waited for again, or it could slow every change. */
  get isPrompt(): boolean {
    return this.state === 'live' && this.#elapsed() - (this.#barriers[0]?.sentAt ?? Infinity) < TIMING.acknowledge;
  }

  wasHeardSince(uptime: number): boolean {
    return this.busy || this.pulse.heardAt > uptime;
  }

  speaksFor(key: string): boolean {
    return this.mayRelay || key === this.key;
  }

  /** Its offer of a provider, as far as that counts. */
  hopsTo(key: string): number {
    return this.speaksFor(key) ? (this.offers.get(key) ?? NO_ROUTE) : NO_ROUTE;
  }

  /** Resolves once the peer has handled everything sent so far, or with nothing if the link closes first. */
  barrier(): Promise<Ack | undefined> {
    if (this.state === 'closed') return Promise.resolve(undefined);
    this.outbox.inOrder({ kind: 'barrier' });
    return new Promise((resolve) => this.#barriers.push({ sentAt: this.#elapsed(), resolve }));
  }

  acknowledge(ack: Ack): void {
    const barrier = this.#barriers.shift();
    if (!barrier) throw new Error('acknowledged a barrier that was not sent');
    const roundTrip = this.#elapsed() - barrier.sentAt;
    this.fastestRoundTrip = this.introduced ? Math.min(this.fastestRoundTrip, roundTrip) : roundTrip;
    this.roundTrip = roundTrip;
    this.upToDateAt = barrier.sentAt;
    barrier.resolve(ack);
  }

  answerBarrier(): void {
    this.outbox.ack({ kind: 'ack', refusal: this.trusted ? this.#refusal : 'untrusted' });
    this.#refusal = undefined;
  }

  /** A running node's renewals come between its changes, so only its latest record speaks for a change. */
  judged(refusal: string | undefined): void {
    this.#refusal = this.isNode ? refusal : (this.#refusal ?? refusal);
  }

  /** Notes what a frame says about the peer itself. */
  note(frame: Frame): void {
    this.backlog = frame.kind === 'records' ? (frame.more ?? 0) : 0;
    if (frame.kind === 'hello') this.hello = frame;
    if (frame.kind === 'hello' || frame.kind === 'start') this.startRound = frame.round;
    if (frame.kind === 'ping') this.degree = frame.links;
    if (frame.kind === 'ping' || frame.kind === 'watch') this.pulse.note(frame);
    if (frame.kind === 'full') Object.assign(this, { isShed: true, referral: frame.referral });
    if (frame.kind === 'hello' || frame.kind === 'ping')
      this.#peerEpoch = frame.time - this.context.registry.clock.source.elapsed();
  }

  /** The peer's wall clock minus ours. */
  get clockOffset(): number | undefined {
    const { source } = this.context.registry.clock;
    return this.#peerEpoch === undefined ? undefined : Math.round(this.#peerEpoch + source.elapsed() - source.wall());
  }

  async whileBusy<T>(work: () => Promise<T>): Promise<T> {
    this.busy = true;
    return work().finally(() => {
      this.busy = false;
      this.pulse.hear(this.context.uptime);
    });
  }

  letReadOwn(readsOwn: boolean): void {
    this.readsOwn = readsOwn;
  }

  reset(): void {
    this.wasReset = true;
  }

  claimed(): void {
    this.hasClaimed = true;
  }

  delivered(): void {
    this.deliveredAt = this.context.uptime;
  }

  reviewTrust(): void {
    const { registry, configured } = this.context;
    const standing = registry.trust.standing(this.key);
    this.trusted = standing.trusted;
    this.isShutOut = registry.trust.isShutOut(this.key);
    // A pass's key is in many hands, so no read-only member's word about others counts.
    this.mayRelay = (standing.trusted && !standing.isReadOnly) || (configured.has(this.key) && !this.isShutOut);
  }

  shed(referral?: Referral): void {
    Object.assign(this, { isShed: true, referral });
    this.outbox.urgent({ kind: 'full', referral });
  }

  enter(state: LinkState): void {
    this.state = state;
    if (state === 'live') this.pulse.hear(this.context.uptime);
    if (state !== 'closed') return;
    this.closedAt = this.context.uptime;
    for (const { resolve } of this.#barriers.splice(0)) resolve();
  }

  #elapsed(): number {
    return this.context.registry.clock.source.elapsed();
  }
}
