/**
 * The file under `Store`: a header line, then lines of `CHECKSUM [commit, changes]`. A transaction takes one or more
 * lines and counts only once its last, marked `commit`, is whole. So a crash can leave nothing but an unfinished tail,
 * and a whole line that fails its checksum is damage, which is reported and never skipped.
 */
import { createHash } from 'node:crypto';
import { constants } from 'node:fs';
import { open, stat, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LeylineError } from '../util/errors.js';
import { isObject, tryJson } from '../util/schema.js';
import { damaged, readIfPresent, storageError, syncDirectory, writeAtomically } from './files.js';

const FORMAT = 1;
const HEADER = `${JSON.stringify({ leyline: 'state', format: FORMAT })}\n`;
const LINE_LENGTH = 256 * 1024;
const SUM_DIGITS = 16;
const NEWLINE = 0x0a;

/** Sets a key in a table or, without a value, deletes it. */
export type Change = [table: string, key: string, value?: unknown];

function checksum(body: string | Buffer): string {
  return createHash('sha256').update(body).digest('hex').slice(0, SUM_DIGITS);
}

async function* linesOf(changes: Iterable<Change>): AsyncGenerator<Buffer> {
  let parts: string[] = [];
  let length = 0;
  const line = (commit: boolean): Buffer => {
    const body = `[${commit},[${parts.join()}]]`;
    return Buffer.from(`${checksum(body)} ${body}\n`);
  };
  for (const change of changes) {
    if (length >= LINE_LENGTH) {
      yield line(false);
      [parts, length] = [[], 0];
    }
    length += parts[parts.push(JSON.stringify(change)) - 1]!.length;
  }
  yield line(true);
}

export class Journal {
  /** Bytes up to the end of the last committed transaction; 0 before the file exists. */
  size = 0;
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
    for (let end, number = 2; (end = bytes.indexOf(NEWLINE, start)) >= 0; start = end + 1, number++) {
      const body = bytes.subarray(start + SUM_DIGITS + 1, end);
      if (bytes.toString('latin1', start, start + SUM_DIGITS + 1) !== `${checksum(body)} `)
        throw damaged(`${this.path} is damaged at line ${number}`);
      const [commit, changes] = JSON.parse(body.toString()) as [boolean, Change[]];
      pending.push(changes);
      if (body.length >= LINE_LENGTH) await nextTurn();
      if (!commit) continue;
      for (const [index, each] of pending.entries()) {
        if (index > 0) await nextTurn();
        each.forEach(apply);
      }
      pending = [];
      this.size = end + 1;
    }
    // A write cut short ends inside a line. A whole line that lacks only its newline has had that byte damaged.
    const tail = bytes.subarray(start);
    if (tail.toString('latin1', 0, SUM_DIGITS) === checksum(tail.subarray(SUM_DIGITS + 1, -1)))
      throw damaged(`${this.path} is damaged at its last line`);
  }

  /** Resolves once the changes are on disk. After a failure the file is as it was. One call at a time. */
  async append(changes: Iterable<Change>): Promise<void> {
    if (this.size === 0) await this.rewrite([]);
    let position = this.size;
    try {
      if (!this.#file) {
        await syncDirectory(dirname(this.path));
        this.#file = await open(this.path, constants.O_WRONLY | constants.O_DSYNC);
        await this.#file.truncate(this.size);
      }
      for await (const line of linesOf(changes)) {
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
    async function* content(): AsyncGenerator<Buffer> {
      yield Buffer.from(HEADER);
      for await (const line of linesOf(changes)) {
        size += line.length;
        yield line;
      }
    }
    await this.close();
    try {
      await writeAtomically(this.path, content());
    } catch (error) {
      // It can fail after the new file has taken the old one's place.
      if ((await stat(this.path).catch(() => undefined))?.size === size) this.size = size;
      throw error;
    }
    this.size = size;
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.close();
  }

  #checkHeader(header: unknown): void {
    if (!isObject(header) || header.leyline !== 'state' || typeof header.format !== 'number')
      throw damaged(`${this.path} is damaged at line 1`);
    if (header.format === FORMAT) return;
    throw new LeylineError(
      'damaged-file',
      `${this.path} is in format ${header.format}, and this version of leyline reads format ${FORMAT}`,
      'The file was left as it is. Upgrade leyline.',
    );
  }
}
