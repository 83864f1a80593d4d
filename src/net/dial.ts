import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection, Libp2p } from '@libp2p/interface';
import { multiaddr } from '@multiformats/multiaddr';
import { isRelayed, withoutPeerId } from '../util/address.js';
import { parseAddress } from '../model/multiaddr.js';
import { codeOf, messageOf } from '../util/errors.js';
import { keyOf } from './framing.js';

export const DIAL_DEADLINE_MS = 3000;
/** The head start that each address gets over the next: RFC 8305, section 5. */
const STAGGER_MS = 250;
const MOST_ADDRESSES = 8;

export interface Reached {
  connection: Connection;
  address: string;
}

const FAILURES = {
  refused: 'refused: nothing is listening there',
  'no-network': 'unreachable: no route to that network',
  'no-host': 'unreachable: no route to that host',
  'no-name': 'unreachable: the name does not resolve',
  'no-address': 'no address is known',
  'timed-out': 'timed out',
  'same-key': 'that address leads back to this node, or to a copy of it',
  'wrong-key': 'wrong key',
  handshake: 'handshake failed: it hung up, or is not a libp2p node',
  other: 'failed',
};
export type DialFailure = keyof typeof FAILURES;

/** By a system error's code, or the name of one of libp2p's. */
const CAUSES: Record<string, DialFailure> = {
  ECONNREFUSED: 'refused',
  ENETUNREACH: 'no-network',
  EHOSTUNREACH: 'no-host',
  ENOTFOUND: 'no-name',
  EAI_AGAIN: 'no-name',
  InvalidPeerIdError: 'same-key',
  EncryptionFailedError: 'handshake',
};

/** Something at that address answered, and it was not the node. After any other failure the node may well be running. */
const REFUSALS: DialFailure[] = ['refused', 'wrong-key', 'same-key'];

export function isRefusal(error: unknown): boolean {
  return error instanceof DialError && REFUSALS.includes(error.failure);
}

export class DialError extends Error {
  constructor(
    readonly failure: DialFailure,
    detail?: string,
  ) {
    super(detail ? `${FAILURES[failure]}: ${detail}` : FAILURES[failure]);
  }
}

function asDialError(error: unknown, timedOut: boolean): DialError {
  if (error instanceof DialError) return error;
  const [first = error] = (error as { errors?: unknown[] } | undefined)?.errors ?? [];
  if (timedOut && !CAUSES[codeOf(first) ?? '']) return new DialError('timed-out');
  const failure = CAUSES[codeOf(first) ?? ''] ?? CAUSES[(first as Error | undefined)?.name ?? ''];
  return failure ? new DialError(failure) : new DialError('other', messageOf(first));
}

/**
 * Connects to whichever address answers first, and rejects with a `DialError`.
 * The key is checked by `accept` and not by libp2p, so that a peer can show that it has rotated.
 */
export async function dial(
  libp2p: Libp2p,
  candidates: string[],
  accept: (connection: Connection) => boolean | Promise<boolean>,
  stopping: AbortSignal,
): Promise<Reached> {
  const valid = candidates.filter((address) => parseAddress(address));
  const direct = valid.filter((address) => !isRelayed(address)).slice(0, MOST_ADDRESSES);
  const addresses = [...direct, ...valid.filter(isRelayed).slice(0, 2)];
  if (addresses.length === 0) throw new DialError('no-address');

  const race = new AbortController();
  const { signal } = race;
  setMaxListeners(0, signal);
  const end = (): void => race.abort();
  const timer = setTimeout(end, DIAL_DEADLINE_MS);
  stopping.addEventListener('abort', end);
  let won = false;

  const attempt = async (address: string, previous?: Promise<unknown>, index = 0): Promise<Reached> => {
    try {
      const itsTurn = sleep(index * STAGGER_MS, undefined, { signal });
      await Promise.race([
        itsTurn,
        previous?.then(
          () => itsTurn,
          () => undefined,
        ),
      ]);
      const connection = await libp2p.dial(multiaddr(isRelayed(address) ? address : withoutPeerId(address)), {
        signal,
        force: true,
      });
      const accepted = await accept(connection);
      if (accepted && !won) {
        won = true;
        return { connection, address };
      }
      connection.abort(new Error('not needed'));
      throw new DialError('wrong-key', `the node there is ${keyOf(connection)}`);
    } catch (error) {
      throw asDialError(error, signal.aborted);
    }
  };
  const attempts: Promise<Reached>[] = [];
  addresses.forEach((address, index) => attempts.push(attempt(address, attempts.at(-1), index)));
  try {
    return await Promise.any(attempts);
  } catch (error) {
    // Two hosts behind different NATs can have one private address, and then another attempt says more.
    const errors = (error as AggregateError).errors as [DialError, ...DialError[]];
    throw errors.find(({ failure }) => failure !== 'same-key') ?? errors[0];
  } finally {
    clearTimeout(timer);
    stopping.removeEventListener('abort', end);
    end();
  }
}
