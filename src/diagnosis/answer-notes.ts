/** What to tell someone beside an answer: why it is empty, and what it cannot know. */
import type { ServiceQuery } from '../model/types.js';
import { endOfMembership, endedWith, fleetName, isRotatedElsewhere, joinedFleets } from '../node/fleet/membership.js';
import type { Source } from '../node/node.js';
import type { Peering } from '../node/peering.js';
import type { Held } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import type { Trust } from '../trust/trust.js';
import { MOST_WORDS, nearMiss } from '../util/near-miss.js';
import { shortKey } from '../util/text.js';
import type { Hidden } from './explain.js';
import { connectedKeys, peerReports } from './peer-reports.js';
import type { Note } from './wording/notes.js';

const MOST_TAGS_TRIED = 8;

/** A tag or name that no service has, beside one that a service does. */
async function nearMisses(registry: Registry, { tags = [], name, exact }: ServiceQuery): Promise<Note[]> {
  const first = async (query: ServiceQuery): Promise<Held | undefined> =>
    (await registry.findInSlices({ ...query, limit: 1 }))[0];
  const notes: Note[] = [];
  for (const typed of tags.filter((each) => !each.includes('*')).slice(0, MOST_TAGS_TRIED)) {
    if (await first({ tags: [typed] })) continue;
    const guesses = [nearMiss(typed, registry.index.tags()), `${typed}:*`].filter((each) => each !== undefined);
    const hits = await Promise.all(guesses.map((guess) => first({ tags: [guess] })));
    const meant = guesses.find((_, index) => hits[index]);
    if (meant) notes.push({ kind: 'misspelt-tag', typed, meant });
    break;
  }
  if (!name || (await first({ name, exact }))) return notes;
  const longer = exact ? await first({ name }) : undefined;
  if (longer) return [...notes, { kind: 'part-of-name', typed: name, meant: longer.name }];
  const names = (await registry.findInSlices({ limit: MOST_WORDS })).map((held) => held.name);
  const meant = nearMiss(name, names);
  return meant ? [...notes, { kind: 'misspelt-name', typed: name, meant }] : notes;
}

/** Why the services of a name give `resolve` no URL. */
export async function whyNoUrl(registry: Registry, query: ServiceQuery): Promise<Note[]> {
  const found = await registry.findInSlices(query);
  if (registry.find({ ...query, exposed: true, limit: 1 }).length > 0) return [{ kind: 'only-exposed' }];
  const url = found.find(({ metadata }) => metadata.url)?.metadata.url;
  if (url) return [{ kind: 'url-elsewhere', url }];
  return found.length > 0 ? [{ kind: 'no-url' }] : [];
}

/** Issuers, and their members, that have just said that they do not trust this key. A revocation has its own note. */
function* distrustingPeers(trust: Trust, { network }: Peering): Generator<Note> {
  const names = network.answering
    .filter(({ welcome }) => !welcome.trusted)
    .map(({ key }) => key)
    .filter((key) => trust.trusts(key) && (trust.entryFor(key)?.issuer ?? trust.membershipsOf(key).length > 0))
    .filter((key) => endedWith(trust, key) !== 'revoked')
    .map((key) => trust.labelOf(key) ?? shortKey(key));
  if (names.length > 0) yield { kind: 'not-a-member', peers: names };
}

export async function whyNothing(source: Source, query: ServiceQuery): Promise<Note[]> {
  return [...(await nearMisses(source.home.registry, query)), ...peerTroubles(source, query)];
}

function* peerTroubles({ home: { registry, trust }, peering }: Source, query: ServiceQuery): Generator<Note> {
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
  hidden: Hidden[] | undefined,
): Generator<Note> {
  if (query.provider === trust.self) return;
  for (const fleet of joinedFleets(trust)) {
    const kind = endOfMembership(trust, fleet);
    if (kind) yield { kind, fleet: fleetName(trust, fleet.issuer) };
  }
  if (isRotatedElsewhere(trust)) yield { kind: 'rotated-elsewhere' };
  if (!hidden) return;
  if (peering.replica.role !== 'serve') yield { kind: 'explained-without-node' };
}
