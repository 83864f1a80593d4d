/** From keys to what people call them, and back. */
import { isStrongKey, spelledKey } from '../model/keys.js';
import { invalid } from '../util/errors.js';
import { nearMiss } from '../util/near-miss.js';
import { THIS_NODE, quote } from '../util/text.js';
import { isCertificate, latest } from './credentials.js';
import type { TrustEntry } from './entry.js';
import type { Fleet } from './fleet.js';
import type { Ledger } from './ledger.js';

/** The part of `Trust` that is needed here. */
interface Directory {
  readonly self: string;
  readonly entries: TrustEntry[];
  readonly fleets: Fleet[];
  readonly ledger: Ledger;
  entryFor(key: string): TrustEntry | undefined;
  trusts(key: string): boolean;
}

/** The name under which a key joined a fleet, or founded it. */
export function nameIn(fleet: Fleet, key: string): string | undefined {
  return key === fleet.issuer ? fleet.charter?.name : latest(fleet.about(key).filter(isCertificate))?.name;
}

/** A local label, or else its name in a fleet. */
export function labelOf(trust: Directory, key: string): string | undefined {
  if (key === trust.self) return THIS_NODE;
  return trust.entryFor(key)?.label ?? trust.fleets.map((fleet) => nameIn(fleet, key)).find(Boolean);
}

/** The one of these keys that a name means. A revoked member's name passes to whoever takes it next. */
export function soleKey(trust: Directory, keys: string[], text: string, source: string): string | undefined {
  const current = [...new Set(keys.map((each) => trust.ledger.lineage.current(each)))];
  const trusted = current.filter((each) => trust.trusts(each));
  const [key, other] = trusted.length > 0 ? trusted : current;
  if (other) throw invalid(`${source}: more than one member is called ${quote(text)}`, 'Give its key instead.');
  return key;
}

/** The key that a person means by hex, a peer ID or a label. */
export function keyMeant(trust: Directory, text: string, source: string): string {
  const spelled = spelledKey(text.trim());
  if (spelled && !isStrongKey(spelled)) throw invalid(`${source}: ${quote(text)} is not a usable Ed25519 key`);
  if (spelled || text === THIS_NODE) return spelled ?? trust.self;
  const labelled = trust.entries.find(({ label }) => label === text.normalize('NFC'));
  if (labelled) return trust.ledger.lineage.current(labelled.publicKey);
  const known = [...trust.entries.map(({ publicKey }) => publicKey), ...trust.ledger.subjects];
  const labels = known.map((each) => labelOf(trust, each));
  const namesakes = known.filter((_, index) => labels[index] === text);
  // This node's label is `self`, but it has a name too, which a member could choose in order to be taken for it.
  if (trust.fleets.some((fleet) => nameIn(fleet, trust.self) === text)) namesakes.push(trust.self);
  const key = soleKey(trust, namesakes, text, source);
  if (key) return key;
  const meant = nearMiss(
    text,
    labels.filter((label) => label !== undefined),
  );
  throw invalid(
    `${source}: ${quote(text)} is not a public key (64 hex digits), a peer ID or a known label`,
    meant ? `Did you mean ${quote(meant)}?` : 'A node prints its key with: leyline keys show',
  );
}
