import type { Verifier } from '../model/keys.js';
import { LIMITS, expiryOf } from '../model/limits.js';
import { NODE_NOTE_ID } from '../model/node-note.js';
import { encodeRecord, isUnknownKind, parseRecord, type ParsedRecord } from '../model/records.js';
import { usageOfNote, usageOfService, type Usage } from '../model/quota.js';
import type { Encoded } from '../model/signing.js';
import { batches } from '../util/slices.js';
import type { Refusal } from './absences.js';
import { isFarAhead, isInForce, spanOf } from './lifetimes.js';
import type { Registry } from './registry.js';

/** One batch is stored while the next one's signatures are checked. Small ones leave the node free to answer. */
const BATCH = 16;

/** `known`: nothing newer than what is held, or of no use here. `own`: signed by this node's key, so for the publisher to judge. */
export type Outcome = 'admitted' | 'known' | 'own' | Refusal;

export interface Decision {
  outcome: Outcome;
  parsed?: ParsedRecord;
}

export interface Admitter {
  registry: Registry;
  verify: Verifier;
  /** Whether this process is the one writer of its key's records, as a running node is. */
  signsOwn: boolean;
  /** Set for the answer of a leyline node, which gives only the services that are live by its own reckoning. */
  isLive?: boolean;
}

/** Outcomes that no honest node causes, since it passes on only what it has itself admitted. */
export function isForgery({ outcome }: Decision): boolean {
  return outcome === 'bad-signature' || outcome === 'wrong-peer-id' || outcome === 'malformed';
}

/** The checks that cost nothing, in order: trust, time, and being newer than what is held. */
function screen({ registry, isLive }: Admitter, parsed: ParsedRecord, now: number): Outcome | undefined {
  const standing = registry.trust.standing(parsed.provider);
  if (!standing.trusted) return standing.reason;
  const isAboutNode = parsed.kind === 'presence' || (parsed.kind !== 'descriptor' && parsed.slot === NODE_NOTE_ID);
  if (standing.isReadOnly && !isAboutNode) return 'read-only';
  const holding = registry.holdings.get(parsed.provider);
  const isOwn = parsed.provider === registry.trust.self;
  if (parsed.kind === 'descriptor' || parsed.kind === 'note') {
    // A running provider's clock may be behind ours.
    const isRunning = !isOwn && (isLive || holding?.reachable);
    if (expiryOf(parsed.record) + (isRunning ? LIMITS.clockSkew : 0) <= now) return 'expired';
    if (parsed.version > now + LIMITS.clockSkew && !isOwn) return 'clock-skew';
  }
  if (parsed.kind === 'withdrawal') {
    const { at, until } = parsed.record;
    if (!isInForce(spanOf(at, until, 0), now)) return 'known';
    if (isFarAhead(at, now) && !isOwn) return 'clock-skew';
  }
  const toBeat = holding?.versionToBeat(parsed.slot, parsed.kind === 'withdrawal') ?? -1;
  // Twins can sign a presence in the same millisecond. One must spread, or they would never hear of each other.
  const winsTie = parsed.kind === 'presence' && parsed.record.run > (holding?.presence?.run ?? '');
  return parsed.version < toBeat || (parsed.version === toBeat && !winsTie) ? 'known' : undefined;
}

function usageOf({ kind, record }: ParsedRecord, bytes: Buffer): Usage | undefined {
  if (kind === 'descriptor') return usageOfService(record, bytes.length);
  return kind === 'note' ? usageOfNote(record.ttl, bytes) : undefined;
}

function conclude(
  { registry, signsOwn }: Admitter,
  parsed: ParsedRecord,
  { bytes }: Encoded,
  origin: unknown,
): Outcome {
  const holding = registry.holding(parsed.provider);
  if (parsed.kind === 'descriptor' && parsed.record.providerPeerId !== holding.peerId) return 'wrong-peer-id';
  const usage = usageOf(parsed, bytes);
  if (usage && !holding.hasRoomFor(parsed.slot, usage)) return 'over-quota';
  if (parsed.provider === registry.trust.self && signsOwn) return 'own';
  registry.store(parsed, bytes, origin);
  return 'admitted';
}

interface Candidate {
  decision: Decision;
  parsed: ParsedRecord;
  encoded: Encoded;
}

/** Starts on the signatures of the records that pass the free checks, and gives back the step that decides those. */
function begin(admitter: Admitter, decisions: Decision[], origin: unknown): () => Promise<void> {
  const { registry, verify } = admitter;
  const candidates: Candidate[] = [];
  const now = registry.clock.now();
  for (const decision of decisions) {
    const { parsed } = decision;
    const early = parsed && screen(admitter, parsed, now);
    const encoded = parsed && !early && encodeRecord(parsed);
    if (parsed) decision.outcome = early ?? 'malformed';
    if (encoded) candidates.push({ decision, parsed, encoded });
  }
  const checking = candidates.length > 0 ? verify(candidates.map(({ encoded }) => encoded)) : [];
  return async () => {
    const signed = await checking;
    const now = registry.clock.now();
    candidates.forEach(({ decision, parsed, encoded }, index) => {
      // Trust and holdings may have changed while the signatures were being checked.
      decision.outcome = signed[index]
        ? (screen(admitter, parsed, now) ?? conclude(admitter, parsed, encoded, origin))
        : 'bad-signature';
    });
  };
}

function noteRefusals({ absences, clock }: Registry, decisions: Decision[]): void {
  for (const { outcome, parsed } of decisions) {
    if (outcome === 'admitted' || outcome === 'known' || outcome === 'own') continue;
    absences.count(outcome);
    if (parsed?.kind === 'descriptor') absences.note(outcome, parsed.record);
    if (parsed && outcome === 'untrusted') absences.sawKey(parsed.provider, clock.now());
  }
}

/** The one way in for records from other nodes, by either protocol. Gives a decision for each, in order. */
export async function admit(admitter: Admitter, values: unknown[], origin?: unknown): Promise<Decision[]> {
  const decisions = values.map((value): Decision => ({
    outcome: isUnknownKind(value) ? 'known' : 'malformed',
    parsed: parseRecord(value),
  }));
  let finishPrevious: (() => Promise<void>) | undefined;
  for (const batch of batches(decisions, BATCH)) {
    const finish = begin(admitter, batch, origin);
    await finishPrevious?.();
    finishPrevious = finish;
  }
  await finishPrevious?.();
  noteRefusals(admitter.registry, decisions);
  return decisions;
}
