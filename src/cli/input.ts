/** Reads what a command is pointed at: a file, standard input or a URL. */
import { createReadStream } from 'node:fs';
import { LeylineError, invalid, messageOf, systemCauseOf } from '../util/errors.js';
import { LIMITS } from '../model/limits.js';

const FETCH_DEADLINE_MS = 10_000;

export interface Input {
  bytes: Buffer;
  /** What to call it in messages. */
  source: string;
  /** For a URL: where it led, after any redirects. */
  fetchedFrom?: string;
}

async function collect(chunks: AsyncIterable<Uint8Array>, most: number, source: string): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > most) throw invalid(`${source} is larger than the limit of ${most / 2 ** 20} MiB`);
    parts.push(chunk);
  }
  return Buffer.concat(parts);
}

async function fetchInput(address: string): Promise<Input> {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || url.username || url.password)
    throw invalid(
      '--file is not a valid URL, or holds a user name or password',
      'Save it with curl, check what it holds, and give that file.',
    );
  // A query string may hold a secret.
  const source = url.origin + url.pathname;
  try {
    const { ok, status, body, url: final } = await fetch(url, { signal: AbortSignal.timeout(FETCH_DEADLINE_MS) });
    if (!ok || !body) throw new Error(`HTTP ${status}`);
    return {
      bytes: await collect(body, LIMITS.fetchedBytes, source),
      source,
      fetchedFrom: final.replace(/[?#].*/, ''),
    };
  } catch (error) {
    if (error instanceof LeylineError) throw error;
    const timedOut = (error as Error).name === 'TimeoutError';
    throw new LeylineError(
      'failed',
      `cannot fetch ${source}: ${timedOut ? `timed out after ${FETCH_DEADLINE_MS / 1000}s` : messageOf((error as Error).cause ?? error)}`,
    );
  }
}

/** `-` is standard input. */
export async function readInput(path: string, { urls = false } = {}): Promise<Input> {
  if (urls && /^https?:\/\//i.test(path)) return fetchInput(path);
  const source = path === '-' ? 'standard input' : path;
  try {
    const chunks = path === '-' ? process.stdin : createReadStream(path, { highWaterMark: 2 ** 20 });
    return { bytes: await collect(chunks, LIMITS.serviceFileBytes, source), source };
  } catch (error) {
    throw error instanceof LeylineError ? error : invalid(`cannot read ${source}: ${systemCauseOf(error)}`);
  }
}
