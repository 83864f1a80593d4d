/** What to tell someone whose lookup found nothing. */
import { MOST_WORDS, nearMiss } from '../model/near-miss.js';
import { plural, quote } from '../model/text.js';
import type { ServiceQuery } from '../model/types.js';
import { explain } from './explain.js';
import { allowCommand } from './hints.js';
import { endedWith } from './membership.js';
import type { Node } from './node.js';
import { peerCount, peerReports } from './peer-reports.js';

/** A tag or name that no service has, beside one that a service does. */
function nearMisses({ registry }: Node, { tags = [], name }: ServiceQuery): string[] {
  const exists = (query: ServiceQuery): boolean => registry.find({ ...query, limit: 1 }).length > 0;
  const notes: string[] = [];
  const tag = tags.find((each) => !each.includes('*') && !exists({ tags: [each] }));
  const meantTag =
    tag && [nearMiss(tag, registry.index.tags()), `${tag}:*`].find((each) => each && exists({ tags: [each] }));
  if (meantTag) notes.push(`No service has the tag ${quote(tag)}. Did you mean ${quote(meantTag)}?`);
  if (!name || exists({ name })) return notes;
  const meantName = nearMiss(
    name,
    registry.find({ limit: MOST_WORDS }).map((held) => held.name),
  );
  return meantName ? [...notes, `No service has ${quote(name)} in its name. Did you mean ${quote(meantName)}?`] : notes;
}

/** Issuers, and their members, that have just told this short-lived node that they do not trust it. A revocation has its own caveat. */
function waryPeers({ replica, peering, trust, isServing }: Node): string[] {
  if (isServing || !peering) return [];
  const { network } = peering;
  const keys = [...replica.openLinks.filter((link) => link.isWary).map(({ key }) => key), ...network.waryPeers];
  return keys
    .filter((key) => trust.trusts(key) && (trust.entryFor(key)?.issuer ?? trust.certificatesOf(key).length > 0))
    .filter((key) => endedWith(trust, key) !== 'revoked')
    .map((key) => trust.labelOf(key) ?? `${key.slice(0, 12)}…`);
}

export async function whyNothing(node: Node, query: ServiceQuery, withCauses: boolean): Promise<string[]> {
  const hidden = withCauses ? await explain(node, query, false) : [];
  const untrusted = [
    ...new Set(hidden.filter(({ reason }) => reason === 'untrusted').map(({ providerPubkey }) => providerPubkey)),
  ];
  const others = [...new Set(hidden.map(({ reason }) => reason).filter((reason) => reason !== 'untrusted'))];
  const notes = nearMisses(node, query);
  const wary = waryPeers(node);
  if (wary.length > 0)
    notes.push(
      `Not trusted by ${wary.slice(0, 3).join(', ')}, so the rest of its fleet may not be shown. To become a member: leyline join TOKEN`,
    );
  if (node.isServing && peerCount(node) === 0 && node.resolve(query).provider !== node.trust.self)
    notes.push(
      peerReports(node).length > 0
        ? 'This node cannot reach any of its peers. See why with: leyline peers'
        : 'This node has no peers. Give it one with "leyline serve --peer ADDR" or "leyline join TOKEN".',
    );
  if (untrusted.length > 0) {
    const how =
      untrusted.length === 1
        ? `Allow it with: ${allowCommand(untrusted[0]!)}`
        : `See them with: leyline ${node.isServing ? 'trust pending' : 'discover --explain'}`;
    notes.push(`Seen but not allowed: ${plural(untrusted.length, 'provider')}. ${how}`);
  }
  if (others.length > 0) notes.push(`Some services may be hidden (${others.join(', ')}). Add --explain to see which.`);
  return notes;
}
