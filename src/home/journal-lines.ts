/**
 * A journal's lines: `CHECKSUM [size, commit, changes, size]`, where `size` is the length of `changes` in bytes.
 * In format 1 they have no sizes.
 */
import { createHash } from 'node:crypto';

/** Sets a key in a table or, without a value, deletes it. */
export type Change = [table: string, key: string, value?: unknown];

export const LINE_LENGTH = 256 * 1024;
const SUM_DIGITS = 16;
/** The least that a disk writes whole or not at all. */
const SECTOR = 512;

function checksum(body: string | Buffer): string {
  return createHash('sha256').update(body).digest('hex').slice(0, SUM_DIGITS);
}

function lineOf(parts: string[], commit: boolean): Buffer {
  const changes = `[${parts.join()}]`;
  const size = Buffer.byteLength(changes);
  const body = `[${size},${commit},${changes},${size}]`;
  return Buffer.from(`${checksum(body)} ${body}\n`);
}

/** One transaction, of which only the last line is marked `commit`. */
export function* linesOf(changes: Iterable<Change>): Generator<Buffer> {
  let parts: string[] = [];
  let length = 0;
  for (const change of changes) {
    if (length >= LINE_LENGTH) {
      yield lineOf(parts, false);
      [parts, length] = [[], 0];
    }
    const part = JSON.stringify(change);
    parts.push(part);
    length += part.length;
  }
  yield lineOf(parts, true);
}

/** Takes a line without its newline. Undefined if it fails its checksum. */
export function readLine(line: Buffer): { commit: boolean; changes: Change[] } | undefined {
  const body = line.subarray(SUM_DIGITS + 1);
  if (line.toString('latin1', 0, SUM_DIGITS + 1) !== `${checksum(body)} `) return undefined;
  const fields = JSON.parse(body.toString()) as unknown[];
  const [commit, changes] = (typeof fields[0] === 'number' ? fields.slice(1) : fields) as [boolean, Change[]];
  return { commit, changes };
}

/** Zeros can hide where lines end. The size at whichever end is left shows whether there was more than one. */
function isOneLine(tail: string): boolean {
  const [, size] = /^.{16} \[(\d+),/s.exec(tail) ?? /\],(\d+)\]\n$/.exec(tail.slice(-32)) ?? [];
  const around = `${' '.repeat(SUM_DIGITS)} [${size},false,,${size}]\n`;
  const endsLast = [-1, tail.length - 1].includes(tail.indexOf('\n'));
  return endsLast && (size === undefined || tail.length <= Number(size) + around.length);
}

/** A sector that was never written reads as zeros, which no line holds. */
function lacksSector(tail: string, offset: number): boolean {
  return [...tail.matchAll(/\0+/g)].some(({ index, 0: { length } }) => {
    const isFirst = index === 0 && (offset + length) % SECTOR === 0;
    const isLast = index + length === tail.length && (offset + index) % SECTOR === 0;
    return length >= SECTOR || isFirst || isLast;
  });
}

/**
 * Whether what follows the last good line is a write that never finished, and not damage. Each line is on disk before
 * the next is begun, so a crash can spoil only one: by cutting it short or, in a power cut, by leaving out sectors.
 */
export function isUnfinished(bytes: Buffer, offset: number): boolean {
  const tail = bytes.toString('latin1', offset);
  if (!isOneLine(tail)) return false;
  // A line that is whole but for its newline has had that byte damaged.
  const isCutShort = !tail.endsWith('\n') && !readLine(bytes.subarray(offset, -1));
  return isCutShort || lacksSector(tail, offset);
}
