import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Connection, Stream } from '@libp2p/interface';
import { messageOf } from '../util/errors.js';
import { LIMITS } from '../model/limits.js';
import type { Log } from '../util/log.js';
import type { Link } from '../sync/link.js';
import type { Replica } from '../sync/replica.js';
import { drained, keyOf, readFrames, sendFrames } from './framing.js';
import type { Gate } from './gate.js';
import { gatherWindowUpdates, onAnyBytes } from './internals.js';
import { BULK_PROTOCOLS, type Connections } from './connections.js';

const WRITE_BYTES = 64 * 1024;

export interface Traffic {
  sent: number;
  received: number;
}

interface Carrier {
  replica: Replica;
  gate: Gate;
  log: Log;
  traffic: Traffic;
  connections: Connections;
}

/** Carries a replica's link over a stream until either ends. The connection goes with it, unless calls are using it. */
export function carryLink(
  { replica, gate, log, traffic, connections }: Carrier,
  stream: Stream,
  connection: Connection,
  referable: boolean,
): Link {
  const key = keyOf(connection);
  let writing = false;
  let ended = false;

  function end(reason: string): void {
    if (ended) return;
    ended = true;
    const isSpare = replica.openLinks.some(
      (each) => each !== link && each.key === key && each.hello?.run === link.hello?.run,
    );
    if (link.isNode && !link.referral && !isSpare) log('info', 'peer disconnected', { key, reason });
    stream.abort(new Error(reason));
    connections.linkEnded(connection, link);
    replica.disconnect(link);
  }

  /** Gives fewer than `WRITE_BYTES` only when nothing more is waiting. */
  function takeFrames(): { frames: Buffer[]; bytes: number } {
    const frames: Buffer[] = [];
    let bytes = 0;
    while (bytes < WRITE_BYTES) {
      const frame = link.outbox.next();
      if (!frame) break;
      frames.push(frame);
      bytes += frame.length;
    }
    return { frames, bytes };
  }

  async function write(): Promise<void> {
    while (!ended) {
      const { frames, bytes } = takeFrames();
      traffic.sent += bytes;
      if (bytes > 0) sendFrames(stream, frames);
      if (bytes < WRITE_BYTES && !stream.writableNeedsDrain) break;
      await drained(stream);
      await nextTurn();
    }
    writing = false;
  }

  function wake(): void {
    if (writing) return;
    writing = true;
    // After every socket that is ready has had its turn, so that the busier a node is, the more each write carries.
    setImmediate(() => void write().catch(fail));
  }

  async function read(): Promise<void> {
    for await (const frame of readFrames(stream, LIMITS.syncFrameBytes, () => replica.heard(link))) {
      if (ended) return;
      traffic.received += frame.length;
      const delay = replica.budgets.delay(key);
      if (delay > 0) await link.whileBusy(() => sleep(delay, undefined, { ref: false }));
      await gate.handle(!link.trusted && gate.isStranger(connection), () => replica.receive(link, frame));
    }
  }

  const fail = (error: unknown): void => end(messageOf(error));
  const link = replica.connect({
    key,
    outbound: stream.direction === 'outbound',
    referable,
    wake,
    close: end,
  });
  gatherWindowUpdates(stream);
  // On a slow path a ping waits behind bulk, which shows just as well that the peer is there.
  const stopListening = onAnyBytes(connection, () => {
    if (!ended && link.trusted && connection.streams.some(({ protocol }) => BULK_PROTOCOLS.includes(protocol)))
      replica.heard(link);
  });
  stream.addEventListener('close', stopListening);
  stream.addEventListener('close', () => link.busy || setImmediate(end, 'connection closed'));
  read().then(() => end('connection closed'), fail);
  return link;
}
