import { decodeText, parseJson } from '../util/json.js';
import { LeylineError } from '../util/errors.js';
import { read } from '../util/schema.js';
import { compareText } from '../util/text.js';
import { TrustListSchema, type TrustEntry } from '../trust/entry.js';
import { damaged, readIfPresent, writeAtomically } from './files.js';

/** A missing file is an empty list. An empty file is damage: reading it as a list would lift every block. */
export async function readTrustFile(path: string): Promise<TrustEntry[]> {
  const bytes = await readIfPresent(path);
  try {
    return bytes ? read(TrustListSchema, parseJson(decodeText(bytes, path), path), path) : [];
  } catch (error) {
    throw error instanceof LeylineError ? damaged(error.message) : error;
  }
}

/** Sorted, with the fields in a fixed order, so that it makes small diffs. */
export async function writeTrustFile(path: string, entries: TrustEntry[]): Promise<void> {
  const sorted = entries.toSorted((a, b) => compareText(a.publicKey, b.publicKey));
  const order: (keyof TrustEntry)[] = ['publicKey', 'action', 'label', 'tags', 'expiresAt', 'issuer'];
  await writeAtomically(path, `${JSON.stringify(sorted, order, 2)}\n`, 0o644);
}
