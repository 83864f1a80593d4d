/** What an operator should know, for `status` and `doctor`. */
import { formatDuration } from '../model/duration.js';
import { DAY } from '../model/limits.js';
import { firstOutOfScope, fleetName, memberships } from './membership.js';
import type { Node } from './node.js';

const WARN_BEFORE_MEMBERSHIP_ENDS = 7 * DAY;
const REJOIN = 'Get a new token from the issuer, and run: leyline join TOKEN';

export interface Warning {
  check: string;
  detail: string;
  hint: string;
  /** It may be just what the operator chose, so `doctor` does not fail for it. */
  mayBeMeant?: boolean;
}

function* ofMembership({ trust, clock }: Node): Generator<Warning> {
  for (const { issuer, issuedAt, expiresAt = Infinity } of memberships(trust)) {
    const membership = `the membership of ${fleetName(trust, issuer)}`;
    const left = expiresAt - clock.source.wall();
    if (trust.isRevoked(issuer, trust.self))
      yield {
        check: 'membership',
        detail: `${membership} was revoked`,
        hint: `Stop the node, and make a new key with "leyline keys gen --force". ${REJOIN}`,
      };
    else if (left < WARN_BEFORE_MEMBERSHIP_ENDS)
      yield {
        check: 'membership',
        detail: `${membership} ${left > 0 ? `ends in ${formatDuration(left)}` : 'has ended'}`,
        hint: REJOIN,
        mayBeMeant: left > (expiresAt - issuedAt) / 4,
      };
  }
}

function* ofScope({ trust, registrar }: Node): Generator<Warning> {
  const detail = firstOutOfScope(trust, registrar.byId.values());
  const hint = 'Change its tags, or join again with a wider token. To see any others: leyline discover --local';
  if (detail) yield { check: 'scope', detail, hint, mayBeMeant: true };
}

function* ofKeys({ trust, peering }: Node): Generator<Warning> {
  if (trust.lineage.successors(trust.self).length > 0)
    yield {
      check: 'identity',
      detail: 'this key has been rotated elsewhere, so peers no longer accept it',
      hint: 'Use the newer identity, or make one with: leyline keys gen --force',
    };
  for (const key of trust.lineage.conflicts()) {
    const successors = trust.lineage.successors(key);
    if (!trust.entries.some(({ publicKey }) => successors.includes(publicKey)))
      yield {
        check: 'key conflict',
        detail: `${trust.labelOf(key) ?? key} has two competing successors: ${successors.join(' and ')}`,
        hint: "Ask its owner which is theirs, and allow that one. The other is a thief's.",
      };
  }
  const twin = peering?.twin;
  if (twin)
    yield {
      check: 'duplicate key',
      detail: `another node is running with this key, at ${twin.join(', ') || 'an unknown address'}`,
      hint: 'Stop one of them, and give it its own: leyline keys gen --force',
    };
}

function* ofTrustList({ trust, trustList }: Node): Generator<Warning> {
  for (const { publicKey } of trustList.list())
    if (trust.wasRevoked(publicKey) && trust.trusts(publicKey))
      yield {
        check: 'revoked key',
        detail: `${trust.labelOf(publicKey) ?? publicKey} was revoked, but this node's trust list still allows it`,
        hint: `leyline trust remove ${publicKey}`,
        mayBeMeant: true,
      };
  if (trustList.problem)
    yield {
      check: 'trust file',
      detail: trustList.problem,
      hint: 'The last good list stays in force until the file is mended.',
    };
}

export function warnings(node: Node): Warning[] {
  return [ofMembership, ofScope, ofKeys, ofTrustList].flatMap((source) => [...source(node)]);
}
