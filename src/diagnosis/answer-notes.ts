/** What to tell someone beside an answer: why it is empty, and what it cannot know. */
import type { ServiceQuery } from '../model/types.js';
import { endedWith, fleetName, memberships } from '../node/fleet/membership.js';
import type { Source } from '../node/node.js';
import type { Peering } from '../node/peering.js';
import type { Registry } from '../registry/registry.js';
import type { Trust } from '../trust/trust.js';
import { MOST_WORDS, nearMiss } from '../util/near-miss.js';
import type { Hidden } from './explain.js';
import { connectedKeys, peerReports } from './peer-reports.js';
import type { Note } from './wording/notes.js';

/** A tag or name that no service has, beside one that a service does. */
function* nearMisses(registry: Registry, { tags = [], name }: ServiceQuery): Generator<Note> {
  const exists = (query: ServiceQuery): boolean => registry.find({ ...query, limit: 1 }).length > 0;
  const tag = tags.find((each) => !each.includes('*') && !exists({ tags: [each] }));
  const meantTag =
    tag && [nearMiss(tag, registry.index.tags()), `${tag}:*`].find((each) => each && exists({ tags: [each] }));
  if (meantTag) yield { kind: 'misspelt-tag', typed: tag, meant: meantTag };
  if (!name || exists({ name })) return;
  const names = registry.find({ limit: MOST_WORDS }).map((held) => held.name);
  const meant = nearMiss(name, names);
  if (meant) yield { kind: 'misspelt-name', typed: name, meant };
}

/** Issuers, and their members, that have just said that they do not trust this key. A revocation has its own note. */
function* distrustingPeers(trust: Trust, { peers, network }: Peering): Generator<Note> {
  const names = [...peers.links.filter((link) => link.distrustsUs).map(({ key }) => key), ...network.distrustingPeers]
    .filter((key) => trust.trusts(key) && (trust.entryFor(key)?.issuer ?? trust.certificatesOf(key).length > 0))
    .filter((key) => endedWith(trust, key) !== 'revoked')
    .map((key) => trust.labelOf(key) ?? `${key.slice(0, 12)}…`);
  if (names.length > 0) yield { kind: 'not-a-member', peers: names };
}

export function* whyNothing({ home: { registry, trust }, peering }: Source, query: ServiceQuery): Generator<Note> {
  yield* nearMisses(registry, query);
  if (peering.replica.role !== 'serve') yield* distrustingPeers(trust, peering);
  else if (connectedKeys(peering.peers).length === 0 && query.provider !== trust.self)
    yield { kind: peerReports(registry, peering.peers).length > 0 ? 'peers-unreachable' : 'no-peers' };
}

/** In short, what `--explain` would list. */
export function* summaryOf(hidden: Hidden[], { replica }: Peering): Generator<Note> {
  const untrusted = new Set(hidden.filter(({ reason }) => reason === 'untrusted').map((each) => each.providerPubkey));
  const reasons = [...new Set(hidden.map(({ reason }) => reason).filter((reason) => reason !== 'untrusted'))];
  if (untrusted.size === 1) yield { kind: 'one-not-allowed', key: [...untrusted][0]! };
  if (untrusted.size > 1) yield { kind: 'some-not-allowed', count: untrusted.size, isNode: replica.role === 'serve' };
  if (reasons.length > 0) yield { kind: 'some-hidden', reasons };
}

/** What an answer, and the list of what it hides, cannot know. */
export function* caveats(
  { home: { trust }, peering }: Source,
  query: ServiceQuery,
  matched: number,
  hidden: Hidden[] | undefined,
): Generator<Note> {
  if (query.provider === trust.self) return;
  for (const { issuer } of memberships(trust))
    if (trust.trusts(issuer) && trust.isRevoked(issuer, trust.self))
      yield { kind: 'revoked', fleet: fleetName(trust, issuer) };
  if (!hidden) return;
  if (peering.replica.role !== 'serve') yield { kind: 'explained-without-node' };
  else if (matched === 0 && !hidden.some(({ name }) => name) && connectedKeys(peering.peers).length > 0)
    yield { kind: 'maybe-never-passed' };
}
