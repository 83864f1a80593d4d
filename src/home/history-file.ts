/** The latest lines of a history, in a file and one predecessor. Nothing depends on it, so it is never synced. */
import { appendFile, rename, stat } from 'node:fs/promises';
import { LIMITS } from '../model/limits.js';
import { batches } from '../util/slices.js';
import { giveToOwner, readIfPresent } from './files.js';

const FILE_BYTES = LIMITS.historyBytes / 2;
const WRITE_BYTES = 64 * 1024;

/** Needs the home's lock. One call at a time. */
export async function appendHistory(path: string, lines: Iterable<string>): Promise<void> {
  for (const batch of batches(lines, WRITE_BYTES, (line) => Buffer.byteLength(line))) {
    // The newline comes first, so that a line that a crash cut short does not spoil the next.
    const text = `\n${batch.join('\n')}`;
    const size = (await stat(path).catch(() => undefined))?.size ?? 0;
    const isFull = size > 0 && size + Buffer.byteLength(text) > FILE_BYTES;
    if (isFull) await rename(path, `${path}.1`);
    await appendFile(path, text, { mode: 0o600 });
    if (isFull || size === 0) giveToOwner(path);
  }
}

/** Oldest first. Some may be empty or cut short. */
export async function readHistory(path: string): Promise<string[]> {
  const files = [await readIfPresent(`${path}.1`), await readIfPresent(path)];
  return files.flatMap((bytes) => bytes?.toString().split('\n') ?? []);
}
