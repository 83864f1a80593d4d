/** What `doctor` and `status` say. */
import { formatDuration } from '../../util/duration.js';
import { wordsFor, type CauseIn } from './cause.js';
import { allowCommand } from './hints.js';

/** One that is ok and has a hint is worth knowing, but keeps nothing from working. */
export interface Finding {
  check: string;
  ok: boolean;
  detail: string;
  hint?: string;
}

/** A `note` may be just what the operator chose, so `doctor` does not fail for it. */
export type Verdict = 'ok' | 'note' | 'fail';

type Words = [check: string, detail: string, hint?: string];

const REJOIN = 'Get a new token from the issuer or an admin, and run: leyline join TOKEN';
const ENDED = {
  revoked: 'This node was revoked. Join again under a new key.',
  expired: "This node's membership has ended. Join again, with a new token.",
  rotated: "This node's key was rotated.",
};

function portState(failure: string | undefined): string {
  if (!failure) return 'is free';
  return failure === 'EADDRINUSE' ? 'is in use' : `cannot be used (${failure})`;
}

const FINDINGS = {
  mode: ({ what, path, mode, wanted }: { what: string; path: string; mode: number; wanted: string }): Words => [
    `${what} mode`,
    `${path} is ${mode.toString(8)}`,
    `chmod ${wanted} ${path}`,
  ],
  'disk-full': ({ path }: { path: string }): Words => [
    'disk',
    `the disk that holds ${path} is full`,
    'Free some space. Until then lookups and checks work, but changes cannot be saved.',
  ],
  listening: ({ addresses }: { addresses: string[] }): Words => ['port', `listening on ${addresses.join(', ')}`],
  port: ({ address, failure }: { address: string; failure?: string }): Words => [
    'port',
    `${address} ${portState(failure)}`,
    'Choose another with: leyline serve --listen HOST:PORT',
  ],
  'mdns-off': (): Words => ['multicast', 'mDNS is turned off'],
  multicast: ({ failure }: { failure?: string }): Words => [
    'multicast',
    failure ? `no route for mDNS (${failure})` : 'there is a route for mDNS',
    'Add one with "ip route add 224.0.0.0/4 dev INTERFACE", or use --peer and --no-mdns.',
  ],
  'check-failing': ({ service, detail }: { service: string; detail: string }): Words => [
    'health check',
    `${service} is failing its check: ${detail}`,
    'It is not advertised until the check passes. If it is down on purpose: leyline drain NAME',
  ],
  'more-checks-failing': ({ count }: { count: number }): Words => [
    'health check',
    `and ${count} more`,
    'List them with: leyline discover --local',
  ],
  'peer-answers': ({ name }: { name: string }): Words => ['peer', `${name} answers`],
  'peer-shut-out': ({ name, distrust }: { name: string; distrust: string }): Words => [
    'peer',
    `${name} answers, and is refused: it is ${distrust}`,
  ],
  'peer-discovery-only': ({ name }: { name: string }): Words => [
    'peer',
    `${name} answers, but speaks only the discovery protocol`,
  ],
  'peer-wrong-key': ({ name, reason }: { name: string; reason: string }): Words => [
    'peer',
    `${name}: ${reason}`,
    'If that node is the right one, correct the peer ID in its address.',
  ],
  'peer-silent': ({ name, reason, key }: { name: string; reason: string; key: string | null }): Words => [
    'peer',
    `${name}: ${reason}`,
    `Check that its node is running and that no firewall is between you. If it is gone for good: leyline peers --forget ${key ?? 'KEY'}`,
  ],
  clock: ({ name, offset }: { name: string; offset: number }): Words => [
    'clock',
    `${name}'s clock is ${formatDuration(Math.abs(offset))} ${offset > 0 ? 'ahead' : 'behind'}`,
    'Set both clocks, with NTP for example. Past a minute, services are refused.',
  ],
  'we-trust': ({ name, trusted, hint }: { name: string; trusted: boolean; hint: string }): Words => [
    'we trust peer',
    `${name} is ${trusted ? '' : 'not '}trusted here`,
    hint,
  ],
  'trusts-us': (facts: { name: string; trusted: boolean; self: string; ended?: keyof typeof ENDED }): Words => [
    'peer trusts us',
    `${facts.name} ${facts.trusted ? 'trusts' : 'does not trust'} this node`,
    facts.ended ? ENDED[facts.ended] : `There, run: ${allowCommand(facts.self)}`,
  ],
  'membership-revoked': ({ fleet }: { fleet: string }): Words => [
    'membership',
    `the membership of ${fleet} was revoked`,
    `Stop the node, and make a new key with "leyline keys gen --force". ${REJOIN}`,
  ],
  'membership-ending': ({ fleet, left }: { fleet: string; left: number }): Words => [
    'membership',
    `the membership of ${fleet} ${left > 0 ? `ends in ${formatDuration(left)}` : 'has ended'}`,
    REJOIN,
  ],
  'issuer-unlisted': ({ issuer }: { issuer: string }): Words => [
    'membership',
    'this node has joined a fleet whose issuer is no longer in trust.json, so it does not see that fleet',
    `If that is meant, run "leyline leave". If not: ${allowCommand(issuer)} --issuer`,
  ],
  'out-of-scope': ({ fault }: { fault: string }): Words => [
    'scope',
    fault,
    'Change the service, or ask an admin of the fleet. To see any others: leyline discover --local',
  ],
  'rotated-elsewhere': (): Words => [
    'identity',
    'this key has been rotated elsewhere, so peers no longer accept it',
    'Restore a backup from after the rotation, or stop the node, run "leyline keys gen --force" and join again. If the rotation was not yours, revoke or block this key.',
  ],
  'key-conflict': ({ name, successors }: { name: string; successors: string[] }): Words => [
    'key conflict',
    `${name} has two competing successors: ${successors.join(' and ')}`,
    "Ask its owner which is theirs, and allow that one. The other is a thief's.",
  ],
  twin: ({ addresses, isStandingBy }: { addresses: string[]; isStandingBy: boolean }): Words => [
    'duplicate key',
    `another node is running with this key, at ${addresses.join(', ') || 'an unknown address'}` +
      (isStandingBy ? '. It was there first, so this one offers no services until it is gone' : ''),
    `Stop ${isStandingBy ? 'this node' : 'one of them'}, and give it its own: leyline keys gen --force`,
  ],
  'bad-trust-file': ({ problem }: { problem: string }): Words => [
    'trust file',
    problem,
    'The last good list stays in force until the file is mended.',
  ],
};

export type Observation = CauseIn<typeof FINDINGS> & { verdict: Verdict };

export function findingFrom(observation: Observation): Finding {
  const [check, detail, hint] = wordsFor(FINDINGS, observation);
  const { verdict } = observation;
  return { check, ok: verdict !== 'fail', detail, hint: verdict === 'ok' ? undefined : hint };
}
