import { Duplex } from 'node:stream';
import { CallError } from './errors.js';
import { KIND, amountPayload } from './frames.js';
import { FIRST_WINDOW, ReceiveWindow, Unread, type WindowShare } from './window.js';

/** What a call needs of its session. */
export interface Trunk {
  readonly roundTrip: number;
  readonly share: WindowShare;
  send(kind: number, id: number, payload?: Buffer): void;
  /** Returns how much it took. If that is nothing, it calls `flush` when it has room. */
  sendData(call: Call, data: Buffer): number;
  /** Nothing more will be sent or received. With `reset`, the peer is told so: an error, or null for none. */
  release(call: Call, reset?: Error | null): void;
}

type Done = (error?: Error | null) => void;

/** What a program's own listener throws is uncaught, as on a socket, and is not taken for a fault of the peer's. */
function runListeners(emit: () => unknown): void {
  try {
    emit();
  } catch (error) {
    process.nextTick(() => {
      throw error;
    });
  }
}

/** One connection to a service, as a stream. It emits `end` only for the other side's own end, and else an error. */
export class Call extends Duplex {
  readonly #window: ReceiveWindow;
  readonly #unread = new Unread();
  #isWanted = false;
  #credit = FIRST_WINDOW;
  #sentLately = 0;
  #writing?: { data: Buffer; done: Done };
  #sentEnd = false;
  #gotEnd = false;
  /** Set once the other side has gone, while the reader has yet to take what came before that. */
  #closing?: { error?: Error };

  constructor(
    readonly id: number,
    private readonly trunk: Trunk,
  ) {
    // Bytes wait in `Unread`, where the window accounts for them, and not in the stream's own buffer.
    super({ readableHighWaterMark: 1 });
    this.#window = new ReceiveWindow(trunk.share);
  }

  accept(): void {
    this.trunk.send(KIND.accept, this.id);
  }

  /** Handles a frame that moves bytes or credit. Throws if the peer broke the protocol. */
  receive(kind: number, payload: Buffer): void {
    if (kind === KIND.data) this.#receiveData(payload);
    else if (kind === KIND.end) this.#receiveEnd();
    else if (kind === KIND.release) this.#window.released(payload.readUInt32BE());
    else if (kind === KIND.credit) {
      this.#credit += payload.readUInt32BE();
      this.flush();
    }
  }

  /** The other side has gone, with an error or without. The reader first gets all that has arrived. */
  closeAfterReading(error: Error | undefined): void {
    this.#closing = { error: error ?? (this.#gotEnd ? undefined : new CallError('closed')) };
    if (this.#gotEnd && !this.readableEnded) this.once('end', () => this.#close());
    // Whoever has only just been handed the call gets a turn to listen for the error.
    else if (this.#unread.isEmpty && this.readableLength === 0) setImmediate(() => this.#close());
    this.flush();
  }

  /** Sends as much of the present write as credit and the session allow. */
  flush(): void {
    const writing = this.#writing;
    if (!writing) return;
    if (this.#closing) return this.#discard(writing.done);
    while (writing.data.length > 0) {
      const sent = this.#credit > 0 ? this.trunk.sendData(this, writing.data.subarray(0, this.#credit)) : 0;
      if (sent === 0) return;
      this.#credit -= sent;
      this.#sentLately += sent;
      writing.data = writing.data.subarray(sent);
    }
    this.#writing = undefined;
    runListeners(writing.done);
  }

  /** Gives up credit beyond what was used since the last time, so that the peer can lend the room to busier calls. */
  releaseSpareCredit(): void {
    const spare = Math.min(this.#credit - Math.max(FIRST_WINDOW, this.#sentLately), 2 ** 32 - 1);
    this.#sentLately = 0;
    if (spare <= 0) return;
    this.#credit -= spare;
    this.trunk.send(KIND.release, this.id, amountPayload(spare));
  }

  /** A stream has no event for its buffer running empty, which is when a failure is due. */
  override read(size?: number): unknown {
    const chunk: unknown = super.read(size);
    if (!this.#closing || this.#gotEnd || !this.#unread.isEmpty) return chunk;
    const wantsMoreThanIsLeft = chunk === null && Boolean(size);
    if (this.readableLength === 0 || wantsMoreThanIsLeft) this.#close();
    return chunk;
  }

  override _read(): void {
    this.#isWanted = true;
    while (this.#isWanted && !this.#unread.isEmpty) this.#deliver(this.#unread.take());
    if (this.#gotEnd && this.#unread.isEmpty) this.push(null);
  }

  override _write(data: Buffer, _: unknown, done: Done): void {
    this.#writing = { data, done };
    this.flush();
  }

  override _final(done: Done): void {
    // After a failure it must not look as if all that was written had been sent.
    if (this.#closing?.error) return;
    this.#sentEnd = true;
    if (!this.#closing) this.trunk.send(KIND.end, this.id);
    if (this.#gotEnd) this.trunk.release(this);
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    this.trunk.release(this, error);
    this.#window.close();
    const writing = this.#writing;
    this.#writing = undefined;
    writing?.done(error ?? new CallError('closed'));
    done(error);
  }

  #receiveData(data: Buffer): void {
    if (this.#gotEnd) throw new Error('sent data after its end');
    this.#window.arrived(data.length);
    if (this.#isWanted && this.#unread.isEmpty) this.#deliver(data);
    else this.#unread.add(data);
  }

  #receiveEnd(): void {
    this.#gotEnd = true;
    if (this.#sentEnd) this.trunk.release(this);
    if (this.#unread.isEmpty) this.push(null);
  }

  #deliver(data: Buffer): void {
    const credit = this.#gotEnd || this.#closing ? 0 : this.#window.read(data.length, this.trunk.roundTrip);
    if (credit > 0) this.trunk.send(KIND.credit, this.id, amountPayload(credit));
    runListeners(() => (this.#isWanted = this.push(data)));
  }

  /** A write that nobody will get must not block a program that reads only after writing, nor hide the failure. */
  #discard(done: Done): void {
    if (this.readableFlowing === null) return this.#close();
    this.#writing = undefined;
    setImmediate(done);
  }

  #close(): void {
    this.destroy(this.#closing?.error);
  }
}
