/**
 * Host names to addresses. libuv runs two `getaddrinfo` calls at a time and cannot cancel one, so a silent name server
 * would hold up every lookup in the process. Here local names need no call, callers share one for each name, and a
 * caller that has given up leaves nothing in the queue.
 */
import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { readFile } from 'node:fs/promises';
import { isIP, type LookupFunction } from 'node:net';
import pLimit from 'p-limit';
import { codeOf } from '../util/errors.js';

const LOOPBACK = [
  { address: '127.0.0.1', family: 4 },
  { address: '::1', family: 6 },
];
const inTurn = pLimit(2);

interface Query {
  answer: Promise<LookupAddress[]>;
  /** Those who wait for it. One with no signal never gives up. */
  callers: Set<AbortSignal | undefined>;
  isQueued: boolean;
}

const queries = new Map<string, Query>();

async function fromHostsFile(name: string): Promise<LookupAddress[]> {
  const hosts = await readFile('/etc/hosts', 'utf8').catch((error: unknown) =>
    ['ENOENT', 'EACCES'].includes(codeOf(error) ?? '') ? '' : Promise.reject(error as Error),
  );
  return hosts
    .toLowerCase()
    .split('\n')
    .filter((line) => line.includes(name))
    .map((line) => line.replace(/#.*/, '').trim().split(/\s+/))
    .filter(([address = '', ...names]) => names.includes(name) && isIP(address))
    .map(([address = '']) => ({ address, family: isIP(address) }));
}

async function answerFor(name: string): Promise<LookupAddress[]> {
  const listed = await fromHostsFile(name);
  if (listed.length > 0) return listed;
  const query = queries.get(name)!;
  query.isQueued = true;
  return inTurn(() => {
    query.isQueued = false;
    return query.callers.size > 0 ? lookup(name, { all: true }) : [];
  });
}

export function addressesOf(name: string, signal?: AbortSignal): Promise<LookupAddress[]> {
  // RFC 6761, section 6.3.
  if (/(^|\.)localhost\.?$/.test(name)) return Promise.resolve(LOOPBACK);
  const query = queries.get(name) ?? {
    answer: answerFor(name).finally(() => queries.delete(name)),
    callers: new Set(),
    isQueued: false,
  };
  queries.set(name, query);
  query.callers.add(signal);
  signal?.addEventListener('abort', () => query.callers.delete(signal), { once: true });
  return query.answer;
}

/** Whether a name is still waiting behind others, so that no name server has been asked about it. */
export function isLookupQueued(name: string): boolean {
  return queries.get(name.toLowerCase())?.isQueued ?? false;
}

/** For the `lookup` option of a socket. The signal says when its caller has given up. */
export function lookupUntil(signal?: AbortSignal): LookupFunction {
  return (name, { family, all }, done) =>
    void addressesOf(name.toLowerCase(), signal).then(
      (found) => {
        const fitting = found.filter((each) => !family || each.family === family);
        const [first] = fitting;
        if (!first) done(Object.assign(new Error(`${name} has no address`), { code: 'ENOTFOUND' }), []);
        else if (all) done(null, fitting);
        else done(null, first.address, first.family);
      },
      (error: Error) => done(error, []),
    );
}
