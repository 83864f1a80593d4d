import type { Credential } from '../trust/credentials.js';
import { batches } from '../util/slices.js';
import type { Trust } from '../trust/trust.js';
import type { Share } from '../model/types.js';

/** The credentials that a peer may see: all of them if it may read the fleet, else only what concerns the two of us. */
export function credentialsFor(trust: Trust, share: Share, peer: string, weDialled: boolean): Credential[] {
  if (trust.trusts(peer) || share === 'all') return [...trust.credentials.values()];
  return share === 'none' && !weDialled ? [] : [...new Set([...trust.chainOf(trust.self), ...trust.chainOf(peer)])];
}

/** Successions go first, since they decide which issuers count. */
export function inFrames(credentials: Credential[]): Generator<Credential[]> {
  const ordered = credentials.toSorted((a, b) => Number(b.kind === 'succession') - Number(a.kind === 'succession'));
  return batches(
    ordered,
    64,
    (credential) => 1 + (credential.kind === 'certificate' ? (credential.tags?.length ?? 0) : 0),
  );
}

/** Equal for two nodes that hold the same credentials, which then need not be sent. */
export function credentialSum(trust: Trust): number {
  let sum = 0;
  for (const { signature } of trust.credentials.values())
    sum = (sum + Number.parseInt(signature.slice(0, 12), 16)) % 2 ** 48;
  return sum;
}
