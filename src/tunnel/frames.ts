/** The frames of `/leyline/connect/1.0.0`, which docs/protocol.md specifies: a kind, a call's number, and a payload. */

export const KIND = { open: 1, accept: 2, data: 3, end: 4, reset: 5, credit: 6, release: 7, ping: 8, pong: 9 } as const;

export const HEADER_BYTES = 7;
/** The most that a frame other than `data` may carry. */
export const CONTROL_BYTES = 4096;
/** What fits one Noise message, after its tag and yamux's header. */
const BATCH_BYTES = 65_535 - 16 - 12;
const NOTHING = Buffer.alloc(0);

export function amountPayload(amount: number): Buffer {
  const payload = Buffer.allocUnsafe(4);
  payload.writeUInt32BE(amount);
  return payload;
}

/** Cuts bytes into frames. The payload of `data` is handed on in pieces, as it comes. */
export class FrameReader {
  #partial: Buffer = NOTHING;
  #dataCall = 0;
  #dataLeft = 0;

  constructor(private readonly onFrame: (kind: number, call: number, payload: Buffer) => void) {}

  /** Throws on a frame that is too large. */
  read(chunk: Buffer): void {
    const bytes = this.#partial.length > 0 ? Buffer.concat([this.#partial, chunk]) : chunk;
    let at = 0;
    while (at < bytes.length) {
      const used = this.#dataLeft > 0 ? this.#readData(bytes, at) : this.#readFrame(bytes, at);
      if (used === 0) break;
      at += used;
    }
    this.#partial = at < bytes.length ? bytes.subarray(at) : NOTHING;
  }

  #readData(bytes: Buffer, at: number): number {
    const piece = bytes.subarray(at, at + this.#dataLeft);
    this.#dataLeft -= piece.length;
    this.onFrame(KIND.data, this.#dataCall, piece);
    return piece.length;
  }

  /** Returns how many bytes it used, which is none if it needs more. */
  #readFrame(bytes: Buffer, at: number): number {
    const start = at + HEADER_BYTES;
    if (start > bytes.length) return 0;
    const kind = bytes.readUInt8(at);
    const call = bytes.readUInt32BE(at + 1);
    const length = bytes.readUInt16BE(at + 5);
    if (kind === KIND.data) {
      this.#dataCall = call;
      this.#dataLeft = length;
      return HEADER_BYTES;
    }
    if (length > CONTROL_BYTES) throw new Error('sent too large a frame');
    if (start + length > bytes.length) return 0;
    this.onFrame(kind, call, bytes.subarray(start, start + length));
    return HEADER_BYTES + length;
  }
}

/** Gathers frames into batches, so that many calls share the cost of one encryption and one write. */
export class FrameWriter {
  /** Bytes that have been written and not yet taken. */
  size = 0;
  readonly #full: Buffer[] = [];
  /** What is left of the present allocation, whose first `#used` bytes are the batch being gathered. */
  #space: Buffer = NOTHING;
  #used = 0;
  /** The last frame of that batch, if it is data, which more of the same call's can lengthen. */
  #lastData?: { call: number; at: number };

  get hasFullBatch(): boolean {
    return this.#full.length > 0;
  }

  /** The payload is copied, so its owner may use it again. */
  write(kind: number, call: number, payload: Buffer = NOTHING): void {
    if (this.#used + HEADER_BYTES + payload.length > this.#space.length) this.#beginBatch();
    // Each frame of data costs its reader a write.
    const lengthened = kind === KIND.data && this.#lastData?.call === call ? this.#lastData.at : undefined;
    const at = lengthened ?? this.#writeHeader(kind, call);
    this.#space.set(payload, this.#used);
    this.#advance(payload.length);
    this.#space.writeUInt16BE(this.#used - at - HEADER_BYTES, at + 5);
    if (this.#used + HEADER_BYTES >= this.#space.length) this.#beginBatch();
  }

  /** Writes as much of the data as the present batch has room for, and returns how much that is. */
  writeData(call: number, data: Buffer): number {
    if (this.#space === NOTHING) this.#beginBatch();
    const length = Math.min(data.length, this.#space.length - this.#used - HEADER_BYTES);
    this.write(KIND.data, call, data.subarray(0, length));
    return length;
  }

  /** The oldest batch, full or not. */
  take(): Buffer {
    const batch = this.#full.shift() ?? this.#cut();
    this.size -= batch.length;
    return batch;
  }

  /** All of it but the length. Returns where it is. */
  #writeHeader(kind: number, call: number): number {
    const at = this.#used;
    this.#space.writeUInt8(kind, at);
    this.#space.writeUInt32BE(call, at + 1);
    this.#lastData = kind === KIND.data ? { call, at } : undefined;
    this.#advance(HEADER_BYTES);
    return at;
  }

  #advance(bytes: number): void {
    this.#used += bytes;
    this.size += bytes;
  }

  #cut(): Buffer {
    this.#lastData = undefined;
    const batch = this.#space.subarray(0, this.#used);
    this.#space = this.#space.subarray(this.#used);
    this.#used = 0;
    return batch;
  }

  #beginBatch(): void {
    if (this.#used > 0) this.#full.push(this.#cut());
    this.#space = Buffer.allocUnsafeSlow(BATCH_BYTES);
  }
}

/** One frame by itself. */
export function frame(kind: number, call: number, payload: Buffer): Buffer {
  const writer = new FrameWriter();
  writer.write(kind, call, payload);
  return Buffer.from(writer.take());
}
