import type { Connection, Stream } from '@libp2p/interface';
import { LengthPrefixedDecoder } from '@libp2p/utils';
import * as varint from 'uint8-varint';
import { tryJson } from '../util/schema.js';

/** The most that a peer can send ahead of our reading. */
export const STREAM_WINDOW = 512 * 1024;
export function keyOf(connection: Connection): string {
  return Buffer.from(connection.remotePeer.publicKey?.raw ?? []).toString('hex');
}

/** Yields length-prefixed frames. The peer is held back while each is handled. */
export async function* readFrames(stream: Stream, maxBytes: number, onBytes?: () => void): AsyncGenerator<Buffer> {
  const decoder = new LengthPrefixedDecoder({ maxDataLength: maxBytes, maxBufferSize: maxBytes + 4 * STREAM_WINDOW });
  let mostUndecoded = 0;
  for await (const chunk of stream) {
    onBytes?.();
    if (stream.readStatus === 'readable') stream.pause();
    mostUndecoded += chunk.byteLength;
    for (const frame of decoder.decode(chunk)) {
      const bytes = frame.subarray();
      yield Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      mostUndecoded -= varint.encodingLength(bytes.length) + bytes.length;
      // The decoder would find that out by throwing an error, which costs as much as decrypting a frame does.
      if (mostUndecoded === 0) break;
    }
    if (stream.readStatus === 'paused') stream.resume();
  }
}

/** Frames that are not JSON come out as undefined. */
export async function* readMessages(stream: Stream, maxBytes: number): AsyncGenerator<unknown> {
  for await (const frame of readFrames(stream, maxBytes)) yield tryJson(frame.toString());
}

/** In one write. */
export function sendFrames(stream: Stream, frames: Buffer[]): void {
  stream.send(Buffer.concat(frames.flatMap((frame) => [varint.encode(frame.length), frame])));
}

/** Resolves once the stream will take more. */
export async function drained(stream: Stream, signal?: AbortSignal): Promise<void> {
  while (stream.writableNeedsDrain) await stream.onDrain({ signal });
}

export async function writeFrames(stream: Stream, frames: Buffer[], signal?: AbortSignal): Promise<void> {
  sendFrames(stream, frames);
  await drained(stream, signal);
}

export function jsonFrame(message: object): Buffer {
  return Buffer.from(JSON.stringify(message));
}

/** Runs an exchange on a stream, which is reset if the exchange fails or the signal fires. */
export async function exchange<T>(stream: Stream, signal: AbortSignal, run: () => Promise<T>): Promise<T> {
  const abort = (): void => stream.abort(new Error('timed out'));
  signal.addEventListener('abort', abort);
  try {
    return await run();
  } catch (error) {
    stream.abort(error as Error);
    throw error;
  } finally {
    signal.removeEventListener('abort', abort);
  }
}

/** Opens a stream, sends the messages, ends its own side, and hands over each reply until the peer ends too. */
export function request(
  connection: Connection,
  protocol: string,
  frames: Buffer[],
  limits: { signal: AbortSignal; maxBytes: number },
  onReply: (message: unknown) => void | Promise<void>,
): Promise<void> {
  return requestFrames(connection, protocol, frames, limits, (frame) => onReply(tryJson(frame.toString())));
}

/** The same, with each reply as it came. */
export async function requestFrames(
  connection: Connection,
  protocol: string,
  frames: Buffer[],
  { signal, maxBytes }: { signal: AbortSignal; maxBytes: number },
  onReply: (frame: Buffer) => void | Promise<void>,
): Promise<void> {
  const stream = await connection.newStream(protocol, { signal });
  await exchange(stream, signal, async () => {
    await writeFrames(stream, frames, signal);
    await stream.close({ signal });
    for await (const frame of readFrames(stream, maxBytes)) await onReply(frame);
  });
}
