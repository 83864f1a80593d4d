/** What to do about each cause of a missing service. */
import { formatDuration } from '../../util/duration.js';
import { scopeFault } from '../../trust/standing.js';
import type { Trust } from '../../trust/trust.js';
import type { Absence } from '../../registry/absences.js';
import { withIssuers } from '../../node/fleet/membership.js';

/** As much as is known of what is missing. */
interface Missing {
  key: string;
  id?: string;
  tags?: readonly string[];
}

export function allowCommand(key: string): string {
  return `leyline trust allow ${key}`;
}

/** A member is never advised onto the trust list, since an entry there would replace its limits on this node alone. */
function scopeHint({ key, tags = [] }: Missing, trust: Trust): string {
  const entry = trust.entryFor(key);
  const memberships = entry ? [] : trust.membershipsOf(key);
  for (const limit of entry ? [entry] : memberships.map(({ fleet }) => trust.entryFor(fleet.issuer))) {
    const fault = scopeFault(limit?.tags)(tags);
    if (fault) return `Here, ${fault}. Set another with: ${allowCommand(limit!.publicKey)} --tag PATTERN`;
  }
  const fault =
    memberships.map(({ certificate }) => scopeFault(certificate.tags)(tags)).find(Boolean) ??
    'its tags are out of scope';
  return `As a member, ${fault}. To widen that, it must join again, with a token from: leyline invite --tag PATTERN`;
}

function expiryHint({ key }: Missing, trust: Trust): string {
  const lapsed = withIssuers(trust, key)
    .map((each) => trust.entryFor(each))
    .find((entry) => (entry?.expiresAt ?? Infinity) <= Date.now());
  return lapsed
    ? `Its allow ran out. Renew it with: ${allowCommand(lapsed.publicKey)}`
    : 'Its membership ran out. It must join again, with a token from: leyline invite';
}

export const skewHint = (offset: number): string =>
  `Its clock is ${formatDuration(Math.abs(offset))} ${offset > 0 ? 'ahead of' : 'behind'} ours.`;

export const HINTS: Record<Absence, (missing: Missing, trust: Trust) => string> = {
  untrusted: ({ key }) => allowCommand(key),
  blocked: ({ key }) => `leyline trust remove ${key}`,
  'trust-expired': expiryHint,
  revoked: () => 'It was revoked. It can join again only with a new key.',
  left: () => 'It has left the fleet.',
  reserved: () => 'The name is reserved for others. See for whom with: leyline trust reserved',
  'read-only': () => 'It is a read-only member, or a pass, and may offer nothing.',
  rotated: () => 'This key was replaced, and only its successor is accepted.',
  'key-conflict': () => 'Its key signed two successors, so one is a thief. Allow the right one by its key.',
  'duplicate-key': () =>
    'Two nodes are running with its key, and only the first is shown. On the other: leyline keys gen --force',
  'out-of-scope': scopeHint,
  expired: () => 'Its TTL ran out without a renewal.',
  'clock-skew': () => 'The two clocks differ by over a minute. Compare them with: leyline doctor',
  'bad-signature': () => 'It was changed after it was signed.',
  'wrong-peer-id': () => "Its peer ID does not belong to its provider's key.",
  malformed: () => 'It is not a valid descriptor, or is past a size limit.',
  'over-quota': () =>
    "Its provider is past a limit on its services: their number, their size, their renewals a second, or its share of this node's heap.",
  unreachable: () => 'No link leads to its node. See why with: leyline peers',
  stopped: () => 'Its node was stopped.',
  restarted: () => 'Its node restarted and has not advertised it again.',
  unregistered: () => 'Its provider unregistered it.',
  updated: () => 'It was changed.',
  'failing-check': () => 'Its health check is failing. See why on its node with: leyline discover --local',
  drained: ({ id }) => `It is drained. On its node: leyline undrain ${id}`,
};
