/** Writing answers, in pieces small enough that no size of one stalls the node. */
import type { ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { StoppingError, reportOf, type ErrorCode } from '../util/errors.js';
import { batches, joinJson } from '../util/slices.js';

export const JSON_TYPE = 'application/json';
export const LINES_TYPE = 'application/x-ndjson';
const CHUNK_BYTES = 512 * 1024;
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
  setImmediate(() => response.end(body));
}

export function sendError(response: ServerResponse, error: unknown): void {
  const report = reportOf(error);
  if (response.headersSent) return void response.destroy();
  if (error instanceof StoppingError) response.setHeader('retry-after', '0');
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

const chunksOf = (items: Buffer[]): Generator<Buffer[]> => batches(items, CHUNK_BYTES, ({ length }) => length);

async function streamArray(response: ServerResponse, items: Buffer[]): Promise<void> {
  response.writeHead(200, { 'content-type': JSON_TYPE });
  let open = '[';
  for (const chunk of chunksOf(items)) {
    if (response.destroyed) return;
    await write(response, joinJson(open, chunk, ''));
    open = ',';
  }
  response.end(']');
}

/** @param keep is given the body, unless that is so large that it is sent in pieces. */
export async function sendArray(
  response: ServerResponse,
  items: Buffer[],
  keep?: (body: Buffer) => void,
): Promise<void> {
  if (items.reduce((size, { length }) => size + length, 0) > CHUNK_BYTES) return streamArray(response, items);
  const body = joinJson('[', items, ']');
  keep?.(body);
  sendBytes(response, 200, JSON_TYPE, body);
}

export async function endWithLines(response: ServerResponse, lines: Buffer[]): Promise<void> {
  for (const chunk of chunksOf(lines)) {
    const bytes = Buffer.concat(chunk.flatMap((line) => [line, NEWLINE]));
    if (chunk.length === lines.length) return void response.end(bytes);
    if (response.destroyed) return;
    await write(response, bytes);
  }
  response.end();
}
