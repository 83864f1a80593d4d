/** Writing answers, in pieces small enough that no size of one stalls the node. */
import type { ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { StoppingError, reportOf, type ErrorCode } from '../util/errors.js';
import { batches, inSlices, joinJson, paced } from '../util/slices.js';
import { charge } from './unsent.js';

export const JSON_TYPE = 'application/json';
export const LINES_TYPE = 'application/x-ndjson';
/** An answer up to this large is sent whole, and a larger one in chunks. */
const WHOLE_BYTES = 512 * 1024;
const CHUNK_BYTES = 64 * 1024;
const CHUNK_ITEMS = 256;
/** What a list in memory takes for each item, with its room to grow. */
const ITEM_BYTES = 12;
const NEWLINE = Buffer.from('\n');

const STATUS: Partial<Record<ErrorCode, number>> = {
  'invalid-input': 400,
  refused: 403,
  'not-found': 404,
  conflict: 409,
  'no-node': 503,
  'not-current': 503,
  storage: 507,
};

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  sendBytes(response, status, JSON_TYPE, Buffer.from(JSON.stringify(value)));
}

/**
 * The write waits until every request of this turn has been handled. Waking a client costs more than a lookup does,
 * and answers that leave together wake it once.
 */
export function sendBytes(response: ServerResponse, status: number, type: string, body: Buffer): void {
  const length = String(body.length);
  response.writeHead(status, ['content-type', type, 'content-length', length, 'x-content-type-options', 'nosniff']);
  if (body.length > CHUNK_BYTES) charge(response, body.length);
  setImmediate(() => response.end(body));
}

export function sendError(response: ServerResponse, error: unknown): void {
  const report = reportOf(error);
  if (response.headersSent) return void response.destroy();
  // A process may outlive its node, so a client that kept the connection would never reach the next one.
  if (error instanceof StoppingError) response.setHeader('retry-after', '0').setHeader('connection', 'close');
  sendJson(response, STATUS[report.code] ?? 500, { error: report });
}

/** Resolves when the reader has room for more, or has gone. */
export async function write(response: ServerResponse, chunk: Buffer): Promise<void> {
  if (response.destroyed || response.write(chunk)) return nextTurn();
  await new Promise<void>((resolve) => {
    const done = (): void => {
      response.off('drain', done).off('close', done);
      resolve();
    };
    response.on('drain', done).on('close', done);
  });
  await nextTurn();
}

const chunksOf = (items: Iterable<Buffer>): Generator<Buffer[]> => batches(items, CHUNK_BYTES, ({ length }) => length);

/**
 * Sends a JSON array, encoding its items only as the client reads them.
 * @param encode gives undefined for an item that is to be left out.
 * @param frame other text to put around the items, as for the members of an object.
 */
export async function streamArray<T>(
  response: ServerResponse,
  items: T[],
  encode: (item: T) => Buffer | undefined,
  frame = { open: '[', close: ']' },
): Promise<void> {
  const { open, close } = frame;
  response.writeHead(200, { 'content-type': JSON_TYPE, 'x-content-type-options': 'nosniff' });
  let next = 0;
  const encodeChunk = (): Buffer[] => {
    const chunk: Buffer[] = [];
    const end = Math.min(items.length, next + CHUNK_ITEMS);
    for (let bytes = 0; next < end && bytes < CHUNK_BYTES; next++) {
      const encoded = encode(items[next]!);
      if (encoded) chunk.push(encoded);
      bytes += encoded?.length ?? 0;
    }
    return chunk;
  };
  let isEmpty = true;
  while (next < items.length && !response.destroyed) {
    charge(response, items.length * ITEM_BYTES + CHUNK_BYTES);
    const chunk = await paced(encodeChunk);
    if (chunk.length === 0) continue;
    await write(response, joinJson(isEmpty ? open : ',', chunk, ''));
    isEmpty = false;
  }
  response.end(isEmpty ? open + close : close);
}

/** @param keep is given the body, unless that is so large that it is sent in pieces. */
export async function sendArray(
  response: ServerResponse,
  items: Buffer[],
  keep?: (body: Buffer) => void,
): Promise<void> {
  if (items.reduce((size, { length }) => size + length, 0) > WHOLE_BYTES)
    return streamArray(response, items, (item) => item);
  const body = joinJson('[', items, ']');
  keep?.(body);
  sendBytes(response, 200, JSON_TYPE, body);
}

/** The pieces of an object as `JSON.stringify` would write it. Joining those of a long list would stall the node. */
export async function piecesOf(object: object): Promise<Buffer[]> {
  const pieces: Buffer[] = [];
  const add = (text: string): number => pieces.push(Buffer.from(text));
  const fields = (Object.entries(object) as [string, unknown][]).filter(([, value]) => value !== undefined);
  add('{');
  for (const [position, [name, value]] of fields.entries()) {
    const key = `${position > 0 ? ',' : ''}${JSON.stringify(name)}:`;
    if (Array.isArray(value)) {
      add(`${key}[`);
      await inSlices(batches(value, CHUNK_ITEMS), (items, index) =>
        add(`${index > 0 ? ',' : ''}${JSON.stringify(items).slice(1, -1)}`),
      );
      add(']');
    } else add(key + JSON.stringify(value));
  }
  add('}');
  return pieces;
}

/** An operation's reply: a line with its result, and then a line for each of its items. */
export async function endWithReply(response: ServerResponse, result: { items?: Buffer[] }): Promise<void> {
  const head = await piecesOf({ ...result, items: result.items?.length });
  const pieces = [Buffer.from('{"result":'), ...head, Buffer.from('}\n')];
  for (const item of result.items ?? []) pieces.push(item, NEWLINE);
  for (const chunk of chunksOf(pieces)) {
    const bytes = Buffer.concat(chunk);
    if (chunk.length === pieces.length) return void response.end(bytes);
    if (response.destroyed) return;
    charge(response, (result.items?.length ?? 0) * ITEM_BYTES + bytes.length);
    await write(response, bytes);
  }
  response.end();
}
