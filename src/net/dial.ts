import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection, Libp2p } from '@libp2p/interface';
import { multiaddr } from '@multiformats/multiaddr';
import { isRelayed, withoutPeerId } from '../model/address.js';
import { parseAddress } from '../model/multiaddr.js';
import { codeOf, messageOf } from '../model/errors.js';
import { keyOf } from './framing.js';

export const DIAL_DEADLINE_MS = 3000;
/** The head start that each address gets over the next: RFC 8305, section 5. */
const STAGGER_MS = 250;
const MOST_ADDRESSES = 8;

export interface Reached {
  connection: Connection;
  address: string;
}

const SYSTEM_CAUSES: Record<string, string> = {
  ECONNREFUSED: 'refused: nothing is listening there',
  ENETUNREACH: 'unreachable: no route to that network',
  EHOSTUNREACH: 'unreachable: no route to that host',
  ENOTFOUND: 'unreachable: the name does not resolve',
  EAI_AGAIN: 'unreachable: the name does not resolve',
};

function describe(error: unknown, timedOut: boolean): string {
  const [first = error] = (error as { errors?: unknown[] } | undefined)?.errors ?? [];
  const cause = SYSTEM_CAUSES[codeOf(first) ?? ''];
  if (cause || timedOut) return cause ?? 'timed out';
  if (/dial self/.test(messageOf(first))) return 'same key: that is this node, or another with its key';
  return (first as Error | undefined)?.name === 'EncryptionFailedError'
    ? 'handshake failed: it hung up, or is not a libp2p node'
    : messageOf(first);
}

/**
 * Connects to whichever address answers first, and rejects with the reason in a few words.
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
  if (addresses.length === 0) throw new Error('no address is known');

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
      throw new Error(`wrong key: the node there is ${keyOf(connection)}`);
    } catch (error) {
      throw new Error(describe(error, signal.aborted), { cause: error });
    }
  };
  const attempts: Promise<Reached>[] = [];
  addresses.forEach((address, index) => attempts.push(attempt(address, attempts.at(-1), index)));
  try {
    return await Promise.any(attempts);
  } catch (error) {
    throw (error as AggregateError).errors[0];
  } finally {
    clearTimeout(timer);
    stopping.removeEventListener('abort', end);
    end();
  }
}
