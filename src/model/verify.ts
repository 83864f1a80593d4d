import { isStrongKey, verifyAll } from './keys.js';
import { peerIdOf } from './peer-id.js';
import { encodeRecord, isDescriptor, ofDescriptor } from './records.js';
import { isObject } from '../util/schema.js';
import { batches } from '../util/slices.js';

export interface Verdict {
  id: string | null;
  valid: boolean;
  reason?: 'malformed' | 'weak-key' | 'bad-signature' | 'wrong-peer-id';
}

const BATCH = 512;

/** Checks that descriptors are what their providers signed. It asks nothing of the clock or of a trust list. */
export async function verifyDescriptors(values: unknown[], onProgress?: (done: number) => void): Promise<Verdict[]> {
  const verdicts: Verdict[] = [];
  const peerIds = new Map<string, string>();
  for (const batch of batches(values, BATCH)) {
    const encoded = batch.map((value) => (isDescriptor(value) ? encodeRecord(ofDescriptor(value)) : undefined));
    const signed = (await verifyAll(encoded.filter((each) => each !== undefined))).values();

    const faultIn = (value: unknown, index: number): Verdict['reason'] => {
      const key = encoded[index]?.publicKey;
      if (!key) return 'malformed';
      if (!signed.next().value) return isStrongKey(key) ? 'bad-signature' : 'weak-key';
      const peerId = peerIds.getOrInsertComputed(key, peerIdOf);
      return peerId === (value as { providerPeerId: string }).providerPeerId ? undefined : 'wrong-peer-id';
    };
    batch.forEach((value, index) => {
      const reason = faultIn(value, index);
      const id = isObject(value) && typeof value.id === 'string' ? value.id : null;
      verdicts.push({ id, valid: !reason, ...(reason && { reason }) });
    });
    onProgress?.(verdicts.length);
  }
  return verdicts;
}
