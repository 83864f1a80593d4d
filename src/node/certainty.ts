/**
 * A proxy or resolver keeps its last list on an error, and drops everything on an empty answer. So a node says that
 * nothing matches only when it knows.
 */
import { LeylineError } from '../util/errors.js';

/**
 * `starting`: it has yet to sync with the peers that it remembers, or to check its own services.
 * `cut-off`: its providers fell silent, and it hears no trusted peer.
 * `clock-skew`: its clock disagrees with every trusted peer's, so it refuses what they sign.
 * `standby`: another node is serving under its key, and it holds none of that node's services.
 * `unanswered`: a peer that had to be asked gave no whole answer.
 */
export type Doubt = 'starting' | 'cut-off' | 'clock-skew' | 'standby' | 'unanswered';
export type Certainty = 'current' | Doubt;

const REASONS: Record<Doubt, string> = {
  starting: 'this node is starting, and has yet to catch up with its peers',
  'cut-off': 'this node is cut off from its peers',
  'clock-skew': "this host's clock differs from its peers' by over a minute",
  standby: 'another node was running with this key first, so this one is standing by',
  unanswered: 'not every peer answered',
};

export function notCurrent(doubt: Doubt, hint = 'Try again in a moment. To see why: leyline peers'): LeylineError {
  return new LeylineError('not-current', `cannot tell what matches: ${REASONS[doubt]}`, hint);
}
