/**
 * A node that starts learns what there is from its peers, but they may be starting too. So each says how far it has
 * got: in round N it holds all that is within N hops. Nobody waits for a round before announcing it, so nodes that
 * start together cannot wait for each other.
 */
import type { Link } from '../sync/link.js';
import { SECOND } from '../util/duration.js';
import { until } from '../util/until.js';
import type { Peering } from './peering.js';

/** The longest chain of starting nodes that a start sees through. */
const ROUNDS = 4;
/** Time for a few of them to give up on dead peers. A longer sync is passed on as it goes, and is waited for as such. */
const LONGEST_WAIT = 10 * SECOND;

/**
 * For a node that has caught up with its peers: goes on until those that were starting have caught up with theirs.
 * @param announce tells peers of a round.
 */
export async function followStartingPeers(
  peering: Peering,
  announce: (round: number) => Promise<void> | void,
  stopping: AbortSignal,
): Promise<void> {
  const { replica } = peering;
  const deadline = performance.now() + LONGEST_WAIT;
  // Nodes that link later are not waited for, or a start would not end while others keep starting.
  const keys = new Set(replica.openLinks.filter(({ mayRelay }) => mayRelay).map(({ key }) => key));
  const isBehind = ({ key, state, startRound }: Link, round: number): boolean =>
    keys.has(key) && state === 'live' && startRound !== undefined && startRound < round;
  const haveReached = (round: number): boolean => !replica.openLinks.some((link) => isBehind(link, round));

  for (let round = 1; round <= ROUNDS && !haveReached(Infinity); round++) {
    await announce(round);
    const isInTime = await until(() => haveReached(round), peering, 'step', deadline - performance.now(), stopping);
    if (stopping.aborted) return;
    await peering.caughtUp();
    if (!isInTime) return;
  }
}
