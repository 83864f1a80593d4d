import { EventEmitter } from 'node:events';
import { SECOND } from '../util/duration.js';
import { Call, type Trunk } from './call.js';
import { CallError, REASON_ONLY, reasonOf, type ErrorCodec } from './errors.js';
import { FrameReader, FrameWriter, KIND } from './frames.js';
import { CALL_LIMITS } from './limits.js';
import { WindowShare } from './window.js';

const TICK = 5 * SECOND;
/** Counted in ticks, so that a pause of this process is not held against the peer. */
const QUIET_TICKS = 12;
/** Data waits its turn, so only a peer that asks for answers and does not read them can leave this much unsent. */
const MOST_UNSENT = 1024 * 1024;
const MOST_WAITS = 6;
const LAST_CALL = 2 ** 32 - 1;

/** An ordered stream of bytes to the peer. Its owner calls the session's `receive`, `drained` and `close`. */
export interface Carrier {
  readonly isFull: boolean;
  send(bytes: Buffer): void;
  close(): void;
}

export interface SessionOptions {
  /** Given at the end that takes calls. It must accept or destroy each. */
  answer?(call: Call, request: string): void;
  /** Between processes on one host: whole errors are passed on, and a suspended peer is waited for. */
  local?: ErrorCodec;
}

/** Any number of calls over one carrier, each with its own flow control. One end opens them, and the other answers. */
export class Session extends EventEmitter<{ close: [] }> implements Trunk {
  readonly share = new WindowShare();
  readonly traffic = { sent: 0, received: 0 };
  /** The least that a ping has taken, which leaves out time spent in queues. */
  roundTrip = 0;
  readonly #calls = new Map<number, Call>();
  readonly #unanswered = new Map<Call, () => void>();
  /** Calls with data to send once the carrier has room, in turn. */
  readonly #waiting = new Set<Call>();
  readonly #pings: ((answered: boolean) => void)[] = [];
  readonly #reader = new FrameReader((kind, id, payload) => this.#handle(kind, id, payload));
  readonly #writer = new FrameWriter();
  readonly #timer = setInterval(() => this.#tick(), TICK).unref();
  readonly #errors: ErrorCodec;
  #closedBy?: Error;
  #isFlushDue = false;
  #lastCall = 0;
  #openedThisTurn = 0;
  #timesHeard = 0;
  #silentTicks = 0;
  #idleTicks = 0;

  constructor(
    private readonly carrier: Carrier,
    private readonly options: SessionOptions = {},
  ) {
    super();
    this.#errors = options.local ?? REASON_ONLY;
    void this.ping();
  }

  get isOpen(): boolean {
    return this.#closedBy === undefined;
  }

  /** Whether a new call should go this way. One that has missed a ping keeps its calls, in case the path comes back. */
  get isFit(): boolean {
    return this.isOpen && this.#silentTicks < 2 && this.#lastCall < LAST_CALL;
  }

  /** Whether this is the end that takes calls. */
  get answers(): boolean {
    return this.options.answer !== undefined;
  }

  get size(): number {
    return this.#calls.size;
  }

  /**
   * Resolves once the peer has accepted, and rejects with its reason. Nothing is sent until then.
   * @param patience how long the peer may be silent. One that is heard from gets longer, as its answer may be queued.
   */
  open(request: string, patience?: number): Promise<Call> {
    if (this.#closedBy) return Promise.reject(this.#closedBy);
    if (!this.options.local && this.size >= CALL_LIMITS.callerConnections) return Promise.reject(new CallError('busy'));
    const call = this.#add(++this.#lastCall);
    this.send(KIND.open, call.id, Buffer.from(request));
    let [waits, heardBefore] = [0, this.#timesHeard];
    const giveUpIfSilent = (): void => {
      if (this.#timesHeard === heardBefore || ++waits === MOST_WAITS)
        call.destroy(new CallError('no-route', 'timed out'));
      heardBefore = this.#timesHeard;
    };
    const timer = patience && setInterval(giveUpIfSilent, patience);
    return new Promise<Call>((resolve, reject) => {
      this.#unanswered.set(call, () => resolve(call));
      call.on('error', reject);
    }).finally(() => clearInterval(timer));
  }

  /** Resolves to true once the peer has handled all that was sent before, or to false if the session closes first. */
  ping(): Promise<boolean> {
    if (!this.isOpen) return Promise.resolve(false);
    const sentAt = performance.now();
    this.send(KIND.ping, 0);
    return new Promise((resolve) =>
      this.#pings.push((answered) => {
        this.roundTrip = Math.min(this.roundTrip || Infinity, performance.now() - sentAt);
        resolve(answered);
      }),
    );
  }

  receive(bytes: Buffer): void {
    this.#timesHeard++;
    this.#silentTicks = 0;
    try {
      this.#reader.read(bytes);
    } catch {
      this.close();
    }
  }

  drained(): void {
    this.#flush();
    for (const call of this.#waiting) {
      if (this.#writer.hasFullBatch) return;
      this.#waiting.delete(call);
      call.flush();
    }
  }

  /** Fails every call that is still open, at both ends. */
  close(error: Error = new CallError('lost')): void {
    if (!this.isOpen) return;
    this.send(KIND.reset, 0, Buffer.from(this.#errors.encode(error)));
    this.#flush();
    this.#closedBy = error;
    clearInterval(this.#timer);
    for (const call of this.#calls.values()) this.#fail(call, error);
    for (const settle of this.#pings.splice(0)) settle(false);
    this.carrier.close();
    this.emit('close');
  }

  send(kind: number, id: number, payload?: Buffer): void {
    if (!this.isOpen) return;
    this.#writer.write(kind, id, payload);
    this.#flushSoon();
  }

  sendData(call: Call, data: Buffer): number {
    if (this.#writer.hasFullBatch && !this.carrier.isFull) this.carrier.send(this.#writer.take());
    if (this.#writer.hasFullBatch) {
      this.#waiting.add(call);
      return 0;
    }
    const sent = this.#writer.writeData(call.id, data);
    this.traffic.sent += sent;
    this.#flushSoon();
    return sent;
  }

  release(call: Call, reset?: Error | null): void {
    if (!this.#calls.delete(call.id)) return;
    this.#waiting.delete(call);
    this.#unanswered.delete(call);
    if (reset !== undefined) this.send(KIND.reset, call.id, Buffer.from(reset ? this.#errors.encode(reset) : ''));
  }

  #add(id: number): Call {
    const call = new Call(id, this);
    this.#calls.set(id, call);
    this.#idleTicks = 0;
    return call;
  }

  #handle(kind: number, id: number, payload: Buffer): void {
    if (!this.isOpen) return;
    if (this.#writer.size > MOST_UNSENT) throw new Error('does not read what it is sent');
    if (id === 0) return this.#handleOwn(kind, payload);
    if (kind === KIND.open) return this.#answer(id, payload.toString());
    // Frames for a call that this end has reset may still be on their way.
    const call = this.#calls.get(id);
    if (!call) return;
    if (kind === KIND.data) this.traffic.received += payload.length;
    if (kind === KIND.reset) this.#fail(call, payload.length > 0 ? this.#errors.decode(payload.toString()) : undefined);
    else if (this.#unanswered.has(call)) this.#accepted(call, kind);
    else call.receive(kind, payload);
  }

  #handleOwn(kind: number, payload: Buffer): void {
    if (kind === KIND.ping) this.send(KIND.pong, 0);
    else if (kind === KIND.pong) this.#pings.shift()?.(true);
    else if (kind === KIND.reset) this.close(this.#errors.decode(payload.toString()));
  }

  #answer(id: number, request: string): void {
    if (!this.options.answer || id <= this.#lastCall) throw new Error('opened a call out of turn');
    if (++this.#openedThisTurn > CALL_LIMITS.connections) throw new Error('opened too many calls at once');
    this.#lastCall = id;
    this.#flushSoon();
    const call = this.#add(id).on('error', () => undefined);
    this.options.answer(call, request);
  }

  #accepted(call: Call, kind: number): void {
    if (kind === KIND.data || kind === KIND.end) throw new Error('sent data before accepting');
    if (kind !== KIND.accept) return;
    this.#unanswered.get(call)!();
    this.#unanswered.delete(call);
  }

  /** What a service sent before it failed is still worth reading. What a caller sent before it went away is not. */
  #fail(call: Call, error: Error | undefined): void {
    this.release(call);
    if (this.answers || reasonOf(error) === 'untrusted') call.destroy(error ?? new CallError('closed'));
    else call.closeAfterReading(error);
  }

  /** After every socket that is ready has had its turn, so that what they bring leaves together. */
  #flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    setImmediate(() => {
      this.#isFlushDue = false;
      this.#openedThisTurn = 0;
      this.drained();
    });
  }

  #flush(): void {
    while (this.isOpen && this.#writer.size > 0 && !this.carrier.isFull) this.carrier.send(this.#writer.take());
  }

  #tick(): void {
    for (const call of this.#calls.values()) call.releaseSpareCredit();
    if (this.options.local) return;
    if (this.size === 0 && !this.answers) this.#idleTicks++;
    if (++this.#silentTicks > QUIET_TICKS || this.#idleTicks > QUIET_TICKS) this.close();
    else if (this.#pings.length === 0) void this.ping();
  }
}
