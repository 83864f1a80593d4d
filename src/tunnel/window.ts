import { CALL_LIMITS } from './limits.js';

/** What each end of a new call may send before it is given credit. */
export const FIRST_WINDOW = 64 * 1024;
/** Added to the round trip, for the turns that the processes at both ends take. */
const SLACK_MS = 2;

/** How much windows may yet grow by, in this whole process. */
let unclaimed: number = CALL_LIMITS.windows;

/** One session's part of that. It may hold no more than it leaves, so no peer can take it all. */
export class WindowShare {
  #claimed = 0;

  claim(bytes: number): boolean {
    if (this.#claimed + bytes > unclaimed - bytes) return false;
    this.#claimed += bytes;
    unclaimed -= bytes;
    return true;
  }

  giveBack(bytes: number): void {
    this.#claimed -= bytes;
    unclaimed += bytes;
  }
}

/** The most that a call holds for its reader. It grows while it is what limits the call's speed. */
export class ReceiveWindow {
  #size = FIRST_WINDOW;
  /** What the peer may still send. */
  #credit = FIRST_WINDOW;
  /** What has been read since credit was last given. */
  #read = 0;
  #grantedAt = performance.now();

  constructor(private readonly share: WindowShare) {}

  arrived(bytes: number): void {
    if (bytes > this.#credit) throw new Error('sent more than its credit');
    this.#credit -= bytes;
  }

  /** Notes that the reader has taken these bytes, and returns how much credit to give for them now. */
  read(bytes: number, roundTrip: number): number {
    this.#read += bytes;
    if (this.#read < this.#size / 2) return 0;
    const now = performance.now();
    const wanted =
      now - this.#grantedAt < roundTrip + SLACK_MS ? Math.min(this.#size, CALL_LIMITS.window - this.#size) : 0;
    const growth = this.share.claim(wanted) ? wanted : 0;
    const grant = this.#read + growth;
    this.#size += growth;
    this.#credit += grant;
    this.#read = 0;
    this.#grantedAt = now;
    return grant;
  }

  /** The peer has given up credit that it was not using, so it has no need of what it is owed either. */
  released(bytes: number): void {
    if (bytes > this.#credit - FIRST_WINDOW) throw new Error('released credit that it does not have');
    this.#credit -= bytes;
    this.#size -= bytes + this.#read;
    this.share.giveBack(bytes + this.#read);
    this.#read = 0;
  }

  close(): void {
    this.share.giveBack(this.#size - FIRST_WINDOW);
    this.#size = FIRST_WINDOW;
  }
}

const BLOCK_BYTES = 32 * 1024;

/** Bytes that wait for a slow reader. They are copied, since even one would keep alive the whole message it came in. */
export class Unread {
  readonly #blocks: Buffer[] = [];
  #lastLength = BLOCK_BYTES;

  get isEmpty(): boolean {
    return this.#blocks.length === 0;
  }

  add(bytes: Buffer): void {
    for (let at = 0; at < bytes.length;) {
      if (this.#lastLength === BLOCK_BYTES) {
        this.#blocks.push(Buffer.allocUnsafeSlow(BLOCK_BYTES));
        this.#lastLength = 0;
      }
      const copied = bytes.copy(this.#blocks.at(-1)!, this.#lastLength, at);
      this.#lastLength += copied;
      at += copied;
    }
  }

  take(): Buffer {
    const block = this.#blocks.shift()!;
    if (!this.isEmpty) return block;
    const last = block.subarray(0, this.#lastLength);
    this.#lastLength = BLOCK_BYTES;
    return last;
  }
}
