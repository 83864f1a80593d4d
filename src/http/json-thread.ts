/** `JSON.parse` cannot be interrupted, so a large array is first cut into small ones on another thread. */
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { inSlices } from '../util/slices.js';

const CUT_INTO_PIECES = `
  const { parentPort, workerData } = require('node:worker_threads');
  const value = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(workerData));
  const pieces = [];
  if (!Array.isArray(value)) throw new Error('not an array');
  for (let start = 0; start < value.length; start += 64) pieces.push(JSON.stringify(value.slice(start, start + 64)));
  parentPort.postMessage(pieces);
`;

/** Undefined for anything but a valid array, so that the caller reads it in the usual way and names the fault. */
export async function parseArrayAside(bytes: Buffer): Promise<unknown[] | undefined> {
  const worker = new Worker(CUT_INTO_PIECES, { eval: true, workerData: bytes, execArgv: [] });
  const [pieces] = (await once(worker, 'message').catch(() => [])) as [string[]?];
  if (!pieces) return undefined;
  const values: unknown[] = [];
  await inSlices(pieces, (piece) => values.push(...(JSON.parse(piece) as unknown[])));
  return values;
}
