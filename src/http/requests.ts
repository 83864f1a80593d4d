/** Reading requests, in pieces small enough that no size of one stalls the node. */
import type { IncomingMessage } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { invalid } from '../util/errors.js';
import { decodeText, parseJson } from '../util/json.js';
import { LIMITS } from '../model/limits.js';
import type { Exchange } from './exchange.js';

/** JSON up to this size is parsed too soon to be worth a thread. */
const PARSED_AT_ONCE = 2 * 1024 * 1024;

/** Another user's program gets as little room as a fetched document does. */
export function bodyLimit({ byApp }: Exchange): number | undefined {
  return byApp ? LIMITS.fetchedBytes : undefined;
}

async function* bodyOf(request: IncomingMessage, most: number): AsyncGenerator<Buffer> {
  let size = 0;
  const tooLarge = (): Error => invalid(`the request body is larger than the limit of ${most / 2 ** 20} MiB`);
  if (Number(request.headers['content-length']) > most) throw tooLarge();
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > most) throw tooLarge();
    yield chunk;
  }
}

export async function readJson(request: IncomingMessage, most = LIMITS.serviceFileBytes): Promise<unknown> {
  const chunks: Buffer[] = [];
  for await (const chunk of bodyOf(request, most)) chunks.push(chunk);
  const bytes = Buffer.concat(chunks.splice(0));
  const array = bytes.length > PARSED_AT_ONCE && (await (await import('./json-thread.js')).parseArrayAside(bytes));
  const place = 'the request body';
  return array || parseJson(decodeText(bytes, place), place);
}

/** Parses JSON Lines as they arrive. The limit leaves room for what turning a file into JSON adds. */
export async function readJsonLines(request: IncomingMessage, most = 2 * LIMITS.serviceFileBytes): Promise<unknown[]> {
  const values: unknown[] = [];
  let parts: Buffer[] = [];
  const endLine = (): void => {
    const place = `line ${values.length + 1} of the request body`;
    const line = decodeText(Buffer.concat(parts), place);
    if (line.trim()) values.push(parseJson(line, place));
    parts = [];
  };
  for await (const chunk of bodyOf(request, most)) {
    let start = 0;
    for (let end = chunk.indexOf('\n'); end >= 0; end = chunk.indexOf('\n', start)) {
      parts.push(chunk.subarray(start, end));
      endLine();
      start = end + 1;
    }
    parts.push(chunk.subarray(start));
    if (chunk.length > 16_384) await nextTurn();
  }
  endLine();
  return values;
}
