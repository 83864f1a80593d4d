/**
 * A proxy or resolver keeps its last list on an error, and drops everything on an empty answer. So a node says that
 * nothing matches only when it knows.
 */
import type { Blindness } from '../sync/spot.js';
import { LeylineError } from '../util/errors.js';
import type { PutOut } from './fleet/membership.js';

/**
 * `starting`: it has yet to sync with the peers that it remembers, or to check its own services.
 * `cut-off`: its providers fell silent, and it hears no trusted peer. Or it is out of its fleet, which a doubt names.
 * `clock-skew`: its clock disagrees with every trusted peer's, so it refuses what they sign.
 * `standby`: another node is serving under its key, and it holds none of that node's services.
 */
export type Certainty = 'current' | 'starting' | 'cut-off' | 'clock-skew' | 'standby';
/** A node that is current can still be in doubt about one lookup. `unanswered`: a peer that had to be asked gave no whole answer. */
export type Doubt = Exclude<Certainty, 'current'> | PutOut | Blindness | 'unanswered';

const PUT_OUT: Record<PutOut, string> = {
  'membership-revoked': "this node's membership was revoked",
  'membership-expired': "this node's membership has ended",
  'key-rotated': "this node's key was rotated elsewhere",
};

const REASONS: Record<Doubt, string> = {
  ...PUT_OUT,
  starting: 'this node is starting, and has yet to catch up with its peers or check its own services',
  'cut-off': 'this node is cut off from its peers',
  'clock-skew': "this host's clock differs from its peers' by over a minute",
  standby: 'another node was running with this key first, so this one is standing by',
  'provider-skew': "a provider's clock differs from this host's by over a minute, so its services are refused",
  'provider-lost': 'this node has lost touch with a provider, and hears no other peer',
  'relay-lost': 'this node has lost the peer through which it reached a provider, and hears no other',
  'relay-skew':
    "this node reaches a provider only through a peer whose clock differs from this host's by over a minute",
  'late-renewal': "a service's TTL has run out, and neither its renewal nor its withdrawal has come",
  readvertising: 'a provider is advertising its services again, and not all of them have come',
  unanswered: 'not every peer answered',
};

export function isPutOut(doubt: Doubt | undefined): doubt is PutOut {
  return doubt !== undefined && doubt in PUT_OUT;
}

export function notCurrent(doubt: Doubt, hint?: string): LeylineError {
  hint ??= isPutOut(doubt) ? 'See what to do with: leyline status' : 'Try again in a moment. To see why: leyline peers';
  return new LeylineError('not-current', `cannot tell what matches: ${REASONS[doubt]}`, hint);
}
