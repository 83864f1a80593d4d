import { appendFileSync, renameSync, statSync } from 'node:fs';
import { giveToOwner } from './files.js';

const ROTATE_AT_BYTES = 1024 * 1024;

/** Appends lines to a file, keeping it and one predecessor under a megabyte each. */
export function logFileWriter(path: string): (line: string) => void {
  return (line) => {
    try {
      const size = statSync(path, { throwIfNoEntry: false })?.size;
      const isFull = size !== undefined && size > ROTATE_AT_BYTES;
      if (isFull) renameSync(path, `${path}.1`);
      appendFileSync(path, line, { mode: 0o600 });
      if (isFull || size === undefined) giveToOwner(path);
    } catch {
      // A full disk must not stop the node, and there is nowhere left to report it.
    }
  };
}
