import { invalid, messageOf } from './errors.js';
import { inSlices } from './slices.js';
import { printable } from './text.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Drops a byte order mark. */
export function decodeText(bytes: Uint8Array, source: string): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw invalid(`${source} is not UTF-8 text`, 'Save it as UTF-8.');
  }
}

/** The parser's message can quote the text, so do not use this on a secret. */
export function parseJson(text: string, source: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const position = /position (\d+)/.exec(messageOf(error))?.[1];
    const line =
      position && text.includes('\n') ? ` at line ${text.slice(0, Number(position)).split('\n').length}` : '';
    throw invalid(`${source} is not valid JSON${line}: ${printable(messageOf(error))}`);
  }
}

const PIECE_LENGTH = 256 * 1024;
const STRING_OR_MARK = /"[^"\\]*(?:\\.[^"\\]*)*"?|[[\]{},]/gs;

/** The same, but an array is cut at its own commas and parsed a piece at a time, so that a large one does not stall a node. */
export async function parseJsonInSlices(text: string, source: string, pieceLength = PIECE_LENGTH): Promise<unknown> {
  if (text.length <= pieceLength || !/^\s*\[/.test(text)) return parseJson(text, source);
  const pieces: unknown[][] = [];
  let [start, depth] = [0, 0];
  const take = (end?: number): void => {
    const piece = JSON.parse(`${start > 0 ? '[' : ''}${text.slice(start, end)}${end ? ']' : ''}`) as unknown[];
    if (piece.length === 0) throw new SyntaxError('an element is missing');
    pieces.push(piece);
  };
  try {
    await inSlices(text.matchAll(STRING_OR_MARK), ({ 0: mark, index }) => {
      if (mark === '[' || mark === '{') depth++;
      else if (mark === ']' || mark === '}') depth--;
      if (mark !== ',' || depth !== 1 || index - start < pieceLength) return;
      take(index);
      start = index + 1;
    });
    take();
    return pieces.flat();
  } catch {
    // Only the whole text can give the place of a fault.
    return parseJson(text, source);
  }
}
