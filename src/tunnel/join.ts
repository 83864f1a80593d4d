/** Joins two streams so that each sees what the other did: its bytes, its end, or that it was cut. */
import { readSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Duplex, Readable, Writable } from 'node:stream';
import { SECOND } from '../util/duration.js';
import { codeOf } from '../util/errors.js';
import { CallError } from './errors.js';

const PROBE_EVERY = 5 * SECOND;
const NOTHING = Buffer.alloc(0);

/** For the TCP sockets at both ends of a call. */
export const SOCKET_OPTIONS = {
  allowHalfOpen: true,
  noDelay: true,
  keepAlive: true,
  keepAliveInitialDelay: 15 * SECOND,
};

/** Closes a stream so that its peer sees a failure, and not an end. */
export function cut(stream: Duplex, error?: Error | null): void {
  if (stream.destroyed) return;
  if (stream instanceof Socket && !stream.connecting && !stream.writableEnded) stream.resetAndDestroy();
  else stream.destroy(error ?? new CallError('broken'));
}

/** libuv reports a reset as an end when it arrives together with data. One more read tells them apart. */
function wasReset(socket: Socket): boolean {
  const fd = (socket as { _handle?: { fd?: number } })._handle?.fd;
  try {
    if (fd !== undefined) readSync(fd, Buffer.allocUnsafe(1));
    return false;
  } catch (error) {
    return codeOf(error) === 'ECONNRESET';
  }
}

/** A peer that has closed looks like one that has only ended its side, until a write meets what keep-alive found. */
function probeUntilClosed(socket: Socket): void {
  const timer = setInterval(() => socket.writable && socket.write(NOTHING), PROBE_EVERY).unref();
  socket.once('close', () => clearInterval(timer));
}

/** Passes on one stream's bytes. It holds one chunk at most, so that waiting bytes stay where flow control counts them. */
export class Flow {
  chunks = 0;
  readonly #afterWrites: (() => void)[] = [];

  constructor(
    from: Readable,
    private readonly to: Writable,
  ) {
    const written = (): void => {
      if (to.writableLength > 0 && !to.destroyed) return;
      from.resume();
      for (const step of this.#afterWrites.splice(0)) step();
    };
    from.on('data', (chunk: Buffer) => {
      this.chunks++;
      if (!to.writable) return;
      to.write(chunk, written);
      if (to.writableLength > 0) from.pause();
    });
    to.once('close', written);
    from.resume();
  }

  afterWrites(step: () => void): void {
    if (this.to.writableLength > 0 && !this.to.destroyed) this.#afterWrites.push(step);
    else step();
  }
}

/** A flow that also passes on the end, if it is a true one. */
class Direction extends Flow {
  isComplete = false;

  constructor(from: Duplex, to: Duplex) {
    super(from, to);
    from.once('end', () => {
      if (from instanceof Socket && wasReset(from)) return void from.destroy();
      if (from instanceof Socket && from.writable) probeUntilClosed(from);
      this.isComplete = true;
      this.afterWrites(() => to.end());
    });
  }
}

/**
 * @param near the side towards the caller. If it fails, the other is cut at once.
 * @param far the side towards the service. If it fails, what it has sent is passed on first.
 */
export function join(near: Duplex, far: Duplex): void {
  for (const stream of [near, far]) stream.on('error', () => undefined);
  if (near.destroyed) return cut(far, near.errored);
  if (far.destroyed) return cut(near, far.errored);
  const [up, down] = [new Direction(near, far), new Direction(far, near)];
  let chunksAtEnd: number | undefined;
  far.once('end', () => (chunksAtEnd = up.chunks));

  near.once('close', () => {
    if (!up.isComplete || !near.writableFinished) cut(far, near.errored);
  });
  far.once('close', () => {
    const lostInput = far.errored !== null && up.chunks !== chunksAtEnd;
    down.afterWrites(() => {
      if (!down.isComplete || lostInput) cut(near, far.errored);
      else if (near.writableFinished) near.destroy();
      else near.once('finish', () => near.destroy());
    });
  });
}
