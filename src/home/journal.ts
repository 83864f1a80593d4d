/**
 * The file under `Store`: a header line, then lines of changes. A transaction takes one or more lines and counts only
 * once its last is whole. A crash can leave nothing but an unfinished tail. Anything else that fails its checksum is
 * damage, which is reported and never skipped.
 */
import { constants } from 'node:fs';
import { open, stat, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LeylineError } from '../util/errors.js';
import { isObject, tryJson } from '../util/schema.js';
import { shellWord } from '../util/text.js';
import { damaged, readIfPresent, storageError, syncDirectory, writeAtomically } from './files.js';
import { LINE_LENGTH, isUnfinished, linesOf, readLine, type Change } from './journal-lines.js';

const FORMAT = 2;
const FORMATS_READ = [1, FORMAT];
const HEADER = `${JSON.stringify({ leyline: 'state', format: FORMAT })}\n`;
const NEWLINE = 0x0a;

export class Journal {
  /** Bytes up to the end of the last committed transaction; 0 before the file exists. */
  size = 0;
  /** False until the file exists in the present format. Until then it must be rewritten, not appended to. */
  takesAppends = false;
  #file?: FileHandle;

  constructor(readonly path: string) {}

  /** Safe beside a writer, and changes nothing. */
  async replay(apply: (change: Change) => void): Promise<void> {
    const bytes = await readIfPresent(this.path);
    if (!bytes) return;
    let start = bytes.indexOf(NEWLINE) + 1;
    this.#checkHeader(tryJson(bytes.toString('utf8', 0, start)));
    this.size = start;
    let pending: Change[][] = [];
    for (let number = 2; start < bytes.length; number++) {
      const end = bytes.indexOf(NEWLINE, start);
      const line = end < 0 ? undefined : readLine(bytes.subarray(start, end));
      if (!line && isUnfinished(bytes, start)) return;
      if (!line) throw this.#damagedAt(number);
      pending.push(line.changes);
      if (end - start >= LINE_LENGTH) await nextTurn();
      start = end + 1;
      if (!line.commit) continue;
      for (const [index, each] of pending.entries()) {
        if (index > 0) await nextTurn();
        each.forEach(apply);
      }
      pending = [];
      this.size = start;
    }
  }

  /** Resolves once the changes are on disk. After a failure the file is as it was. One call at a time. */
  async append(changes: Iterable<Change>): Promise<void> {
    let position = this.size;
    try {
      if (!this.#file) {
        await syncDirectory(dirname(this.path));
        this.#file = await open(this.path, constants.O_WRONLY | constants.O_DSYNC);
        await this.#file.truncate(this.size);
      }
      for (const line of linesOf(changes)) {
        for (let done = 0; done < line.length;) {
          const { bytesWritten } = await this.#file.write(line, done, line.length - done, position);
          done += bytesWritten;
          position += bytesWritten;
        }
      }
      this.size = position;
    } catch (error) {
      // If this cannot cut off the unfinished tail, the next append does so on reopening.
      await this.#file?.truncate(this.size).catch(() => undefined);
      await this.close();
      throw storageError('write', this.path, error);
    }
  }

  /** Replaces the whole history with these changes. */
  async rewrite(changes: Iterable<Change>): Promise<void> {
    let size = HEADER.length;
    function* content(): Generator<Buffer> {
      yield Buffer.from(HEADER);
      for (const line of linesOf(changes)) {
        size += line.length;
        yield line;
      }
    }
    const inode = async (): Promise<number | undefined> => (await stat(this.path).catch(() => undefined))?.ino;
    await this.close();
    const before = await inode();
    try {
      await writeAtomically(this.path, content());
    } catch (error) {
      // It can fail after the new file has taken the old one's place.
      if ((await inode()) !== before) this.size = size;
      throw error;
    }
    this.size = size;
    this.takesAppends = true;
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.close();
  }

  #checkHeader(header: unknown): void {
    if (!isObject(header) || header.leyline !== 'state' || typeof header.format !== 'number')
      throw damaged(`${this.path} is damaged at line 1`);
    if (!FORMATS_READ.includes(header.format))
      throw damaged(
        `${this.path} is in format ${header.format}, and this version of leyline reads up to format ${FORMAT}`,
        'Upgrade leyline.',
      );
    this.takesAppends = header.format === FORMAT;
  }

  #damagedAt(line: number): LeylineError {
    const [file, copy] = [this.path, `${this.path}.damaged`].map(shellWord);
    const loss = 'Registrations, members and revocations after it must then be made again';
    return damaged(
      `${this.path} is damaged at line ${line}`,
      `Restore it from a backup, or keep what came before that line. ${loss}: cp ${file} ${copy} && head -n ${line - 1} ${copy} > ${file}`,
    );
  }
}
