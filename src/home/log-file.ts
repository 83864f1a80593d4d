import { appendFileSync, renameSync, statSync } from 'node:fs';

const ROTATE_AT_BYTES = 1024 * 1024;

/** Appends lines to a file, keeping it and one predecessor under a megabyte each. */
export function logFileWriter(path: string): (line: string) => void {
  return (line) => {
    try {
      if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > ROTATE_AT_BYTES) renameSync(path, `${path}.1`);
      appendFileSync(path, line, { mode: 0o600 });
    } catch {
      // A full disk must not stop the node, and there is nowhere left to report it.
    }
  };
}
