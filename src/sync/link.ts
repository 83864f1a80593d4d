import type { Holding } from '../registry/holding.js';
import type { SyncContext } from './context.js';
import type { Frame, FrameOf } from './frames.js';
import type { Outbox } from './outbox.js';
import { TIMING } from './timing.js';

/** What replication needs from a stream to an authenticated peer. */
export interface Wire {
  key: string;
  /** Whether this node opened it. */
  outbound: boolean;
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
  /** Whether the peer's latest ack said that it does not trust this node. */
  distrustsUs = false;
  hello?: FrameOf<'hello'>;
  heardAt: number;
  /** When it last brought a record that was new. */
  deliveredAt = 0;
  closedAt = 0;
  /** Set while one of its frames is being handled, during which nothing more is read from it. */
  busy = false;
  /** How many more records the peer's latest frame said it had waiting. */
  backlog = 0;
  /** How many links the peer says it has. */
  degree = 0;
  /** One end has too many links, and chose this one to go. */
  isShed = false;
  roundTrip?: number;
  fastestRoundTrip = 0;
  /** The peer's wall clock minus ours. */
  clockOffset?: number;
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
    this.heardAt = this.openedAt = context.uptime;
  }

  /** Whether the peer is a running node, not a short-lived command. */
  get isNode(): boolean {
    return this.hello?.running ?? false;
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
    this.distrustsUs = ack.refusal === 'untrusted';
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
    if (frame.kind === 'ping') this.degree = frame.links;
    if (frame.kind === 'full') this.isShed = true;
    if (frame.kind === 'hello' || frame.kind === 'ping')
      this.clockOffset = frame.time - this.context.registry.clock.source.wall();
  }

  async whileBusy<T>(work: () => Promise<T>): Promise<T> {
    this.busy = true;
    return work().finally(() => Object.assign(this, { busy: false, heardAt: this.context.uptime }));
  }

  delivered(): void {
    this.deliveredAt = this.context.uptime;
  }

  reviewTrust(): void {
    this.trusted = this.context.registry.trust.trusts(this.key);
  }

  shed(): void {
    this.isShed = true;
    this.outbox.urgent({ kind: 'full' });
  }

  enter(state: LinkState): void {
    this.state = state;
    if (state === 'live') this.heardAt = this.context.uptime;
    if (state !== 'closed') return;
    this.closedAt = this.context.uptime;
    for (const { resolve } of this.#barriers.splice(0)) resolve();
  }

  #elapsed(): number {
    return this.context.registry.clock.source.elapsed();
  }
}
