/** What an operator should know without asking, for `status` and `doctor`. */
import {
  firstOutOfScope,
  fleetName,
  isRotatedElsewhere,
  joinedFleets,
  unlistedIssuers,
} from '../node/fleet/membership.js';
import type { Home } from '../node/home.js';
import type { Peers } from '../node/node.js';
import { latest } from '../trust/credentials.js';
import type { Trust } from '../trust/trust.js';
import { DAY } from '../util/duration.js';
import type { Observation } from './wording/findings.js';

const WARN_BEFORE_MEMBERSHIP_ENDS = 7 * DAY;

function* ofMembership(trust: Trust, now: number): Generator<Observation> {
  for (const issuer of unlistedIssuers(trust)) yield { kind: 'issuer-unlisted', verdict: 'note', issuer };
  for (const each of joinedFleets(trust)) {
    const fleet = fleetName(trust, each.issuer);
    const { certificates, isRevoked } = each.seatOf(trust.self);
    const { issuedAt = 0, expiresAt = Infinity } = latest(certificates) ?? {};
    const left = expiresAt - now;
    const isYoung = left > (expiresAt - issuedAt) / 4;
    if (isRevoked) yield { kind: 'membership-revoked', verdict: 'fail', fleet };
    else if (left < WARN_BEFORE_MEMBERSHIP_ENDS)
      yield { kind: 'membership-ending', verdict: isYoung ? 'note' : 'fail', fleet, left };
  }
}

function* ofKeys(trust: Trust): Generator<Observation> {
  if (isRotatedElsewhere(trust)) yield { kind: 'rotated-elsewhere', verdict: 'fail' };
  for (const key of trust.lineage.conflicts()) {
    const successors = trust.lineage.successors(key);
    if (!trust.entries.some(({ publicKey }) => successors.includes(publicKey)))
      yield { kind: 'key-conflict', verdict: 'fail', name: trust.labelOf(key) ?? key, successors };
  }
}

export function* warnings(
  { trust, trustList, registrar, clock, publisher }: Home,
  { twin }: Peers,
): Generator<Observation> {
  yield* ofMembership(trust, clock.source.wall());
  const fault = firstOutOfScope(trust, registrar.byId.values());
  if (fault) yield { kind: 'out-of-scope', verdict: 'note', fault };
  yield* ofKeys(trust);
  if (twin) yield { kind: 'twin', verdict: 'fail', addresses: twin, isStandingBy: publisher.isStandingBy };
  if (trustList.problem) yield { kind: 'bad-trust-file', verdict: 'fail', problem: trustList.problem };
}
