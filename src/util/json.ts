import { invalid, messageOf } from './errors.js';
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
