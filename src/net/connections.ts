import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { RELAY_V2_HOP_CODEC, RELAY_V2_STOP_CODEC } from '@libp2p/circuit-relay-v2';
import type { Connection } from '@libp2p/interface';
import { PING_PROTOCOL } from '@libp2p/ping';
import { SECOND } from '../util/duration.js';
import type { Link } from '../sync/link.js';
import type { Introduction } from './fleet.js';
import { keyOf } from './framing.js';
import { onAnyBytes } from './internals.js';
import { CONNECT_PROTOCOL } from './protocols.js';

/** A connection that is put to no use, such as one that the DHT has done with, is closed after this long. */
const IDLE = 10 * SECOND;
/** An inbound peer that has not identified itself or opened a link by then is taken to speak only discovery. */
const UNIDENTIFIED = 2 * SECOND;

/** How long a connection that may be dead has to show that it is not. */
const PROBE = 3 * SECOND;

/** What is known about the peer on a connection. */
export interface PeerState {
  /** `unidentified` until it shows whether it is a leyline node or speaks only the discovery protocol. */
  kind: 'unidentified' | 'leyline' | 'discovery-only';
  link?: Link;
  /** Set if the mesh chose to dial it. */
  dialled?: boolean;
  /** What it answered to a command that introduced itself. */
  welcome?: Introduction;
}

const isInUse = ({ link, dialled, kind }: PeerState): boolean => Boolean(link ?? dialled) || kind === 'discovery-only';

/** Those that carry calls, in a session or in a relay's circuit. */
export const BULK_PROTOCOLS = [CONNECT_PROTOCOL, RELAY_V2_HOP_CODEC, RELAY_V2_STOP_CODEC];

/** Any bytes will do, since a ping may be queued behind bulk. */
async function answers(connection: Connection): Promise<boolean> {
  let isHeard = false;
  const stop = onAnyBytes(connection, () => (isHeard = true));
  connection.newStream(PING_PROTOCOL, { runOnLimitedConnection: true }).then(
    (stream) => stream.abort(new Error('answered')),
    () => undefined,
  );
  await sleep(PROBE, undefined, { ref: false });
  // If this process was the slow one, the answer is waiting to be read.
  await nextTurn();
  stop();
  return isHeard;
}

/** The open connections, and what each is for. */
export class Connections {
  readonly #open = new Map<Connection, PeerState & { openedAt: number; usedAt: number }>();

  get all(): Connection[] {
    return [...this.#open.keys()];
  }

  get dialled(): Connection[] {
    return this.all.filter((connection) => this.about(connection).dialled);
  }

  add(connection: Connection): void {
    this.#open.set(connection, { kind: 'unidentified', openedAt: performance.now(), usedAt: performance.now() });
  }

  /** A request on it keeps it from counting as idle. */
  touch(connection: Connection): void {
    Object.assign(this.about(connection), { usedAt: performance.now() });
  }

  /**
   * Closes the connection, unless that would cut calls, which judge silence for themselves. Circuits may hold calls too,
   * but they cannot keep a connection that has gone silent, since libp2p would go on choosing it for new ones.
   */
  linkEnded(connection: Connection, link: Link): void {
    const kept = link.state === 'live' ? BULK_PROTOCOLS : [CONNECT_PROTOCOL];
    if (!link.trusted || !connection.streams.some(({ protocol }) => kept.includes(protocol)))
      connection.abort(new Error('its link has ended'));
    else Object.assign(this.about(connection), { link: undefined, dialled: false });
  }

  /**
   * A node that links anew may have changed its address. What was kept for calls is then dead, and libp2p would go on
   * choosing it for circuits, so it is closed unless it answers.
   */
  async linked(link: Link): Promise<void> {
    const others = this.all.filter((connection) => keyOf(connection) === link.key && !this.about(connection).link);
    await Promise.all(
      others.map(async (connection) => {
        if (!(await answers(connection))) connection.abort(new Error('its peer has moved'));
      }),
    );
  }

  delete(connection: Connection): void {
    this.#open.delete(connection);
  }

  /** The record itself, to read or to add to. A closed connection gets a blank one. */
  about(connection: Connection): PeerState {
    return this.#open.get(connection) ?? { kind: 'unidentified' };
  }

  /** Leaves out connections that only the DHT uses. */
  to(key: string): Connection | undefined {
    return this.all.find((connection) => keyOf(connection) === key && isInUse(this.about(connection)));
  }

  /** Closes the idle ones, and returns those whose peers have had their time to say what they are. */
  review(): Connection[] {
    const unidentified: Connection[] = [];
    for (const [connection, known] of this.#open) {
      const age = performance.now() - known.openedAt;
      if (isInUse(known)) continue;
      if (known.kind === 'unidentified' && connection.direction === 'inbound' && age > UNIDENTIFIED)
        unidentified.push(connection);
      else if (performance.now() - known.usedAt > IDLE && connection.streams.length === 0)
        connection.abort(new Error('idle'));
    }
    return unidentified;
  }
}
