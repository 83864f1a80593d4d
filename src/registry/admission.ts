import type { Verifier } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import { encodeRecord, expiryOf, parseRecord, type ParsedRecord } from '../model/records.js';
import type { Encoded } from '../model/signing.js';
import type { Refusal } from './absences.js';
import type { Registry } from './registry.js';

/** `known`: nothing newer than what is held. `own`: signed by this node's key, so for the publisher to judge. */
export type Outcome = 'admitted' | 'known' | 'own' | Refusal;

export interface Decision {
  outcome: Outcome;
  parsed?: ParsedRecord;
}

/** Outcomes that no honest node causes, since it passes on only what it has itself admitted. */
export function isForgery({ outcome }: Decision): boolean {
  return outcome === 'bad-signature' || outcome === 'wrong-peer-id' || outcome === 'malformed';
}

/** The checks that cost nothing, in order: trust, time, and being newer than what is held. */
function screen(registry: Registry, parsed: ParsedRecord, now: number): Outcome | undefined {
  const standing = registry.trust.standing(parsed.provider);
  if (!standing.trusted) return standing.reason;
  const isOwn = parsed.provider === registry.trust.self;
  if (parsed.kind === 'descriptor') {
    if (expiryOf(parsed.record) <= now) return 'expired';
    if (parsed.version > now + LIMITS.clockSkew && !isOwn) return 'clock-skew';
  }
  if (parsed.kind === 'withdrawal' && parsed.record.until <= now) return 'known';
  const toBeat = registry.holdings.get(parsed.provider)?.versionToBeat(parsed.slot, parsed.kind === 'withdrawal') ?? -1;
  return parsed.version <= toBeat ? 'known' : undefined;
}

function conclude(registry: Registry, parsed: ParsedRecord, { bytes }: Encoded, origin: unknown): Outcome {
  const holding = registry.holding(parsed.provider);
  if (parsed.kind === 'descriptor') {
    if (parsed.record.providerPeerId !== holding.peerId) return 'wrong-peer-id';
    const replaced = holding.services.get(parsed.slot);
    const growth = bytes.length - (replaced?.bytes.length ?? 0);
    const tooMany = !replaced && holding.services.size >= LIMITS.providerServices;
    if (tooMany || holding.serviceBytes + growth > LIMITS.providerBytes) return 'over-quota';
  }
  if (parsed.provider === registry.trust.self && registry.isServing) return 'own';
  registry.store(parsed, bytes, origin);
  return 'admitted';
}

/** The one way in for records from other nodes, by either protocol. Gives a decision for each, in order. */
export async function admit(
  registry: Registry,
  verify: Verifier,
  values: unknown[],
  origin?: unknown,
): Promise<Decision[]> {
  const candidates: { decision: Decision; parsed: ParsedRecord; encoded: Encoded }[] = [];
  let now = registry.clock.now();
  const decisions = values.map((value): Decision => {
    const parsed = parseRecord(value);
    const early = parsed && screen(registry, parsed, now);
    const decision: Decision = { outcome: early ?? 'malformed', parsed };
    const encoded = parsed && !early && encodeRecord(parsed);
    if (encoded) candidates.push({ decision, parsed, encoded });
    return decision;
  });

  const signed = candidates.length > 0 ? await verify(candidates.map(({ encoded }) => encoded)) : [];
  now = registry.clock.now();
  candidates.forEach(({ decision, parsed, encoded }, index) => {
    // Trust and holdings may have changed while the signatures were being checked.
    decision.outcome = signed[index]
      ? (screen(registry, parsed, now) ?? conclude(registry, parsed, encoded, origin))
      : 'bad-signature';
  });

  for (const { outcome, parsed } of decisions) {
    if (outcome === 'admitted' || outcome === 'known' || outcome === 'own') continue;
    registry.absences.count(outcome);
    if (parsed?.kind === 'descriptor') registry.absences.note(outcome, parsed.record);
    if (parsed && outcome === 'untrusted') registry.absences.sawKey(parsed.provider, now);
  }
  return decisions;
}
