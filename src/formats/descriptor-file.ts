import { parseJsonDocuments } from './documents.js';
import { invalid } from '../util/errors.js';
import { decodeText } from '../util/json.js';
import { isObject } from '../util/schema.js';
import { verifyDescriptors, type Verdict } from '../model/verify.js';

/** Checks the descriptors in what `discover`, `register` or `watch` printed as JSON. */
export function verifyFile(
  bytes: Uint8Array,
  source: string,
  onProgress: (done: number, total: number) => void,
): Promise<Verdict[]> {
  const text = decodeText(bytes, source);
  if (!/^\s*[{[]/.test(text))
    throw invalid(
      `${source} ${text.trim() ? 'is not JSON' : 'is empty'}`,
      'Try: leyline discover --json | leyline verify',
    );
  const descriptors = parseJsonDocuments(text, source, true)
    .flat()
    .flatMap((value): unknown => {
      if (!isObject(value) || 'signature' in value) return [value];
      return value.type === 'synced' ? [] : (value.services ?? value.service ?? value);
    });
  return verifyDescriptors(descriptors, (done) => onProgress(done, descriptors.length));
}
