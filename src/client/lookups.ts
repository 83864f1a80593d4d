/** `discover` and `watch` for a command: from the running node where it can answer, else from a short-lived one. */
import { setTimeout as sleep } from 'node:timers/promises';
import { queryFrom } from '../model/typed-query.js';
import type { ArgsOf, Reply } from '../operations/index.js';
import { codeOf } from '../util/errors.js';
import { call, runsAnotherKey } from './call.js';
import { callNode, isGone, linesOf, send, statusIn } from './socket.js';
import type { WatchOptions } from './offline.js';
import type { Target } from './target.js';

const POLL_MS = 200;
const STOPPED = 'The node has stopped. Waiting for it to return; until then, what was last shown may be out of date.';
const NOT_CURRENT = 'The node cannot tell what matches; "leyline status" says why. Waiting for it to catch up.';

/** A running node has its own peers and trust, so options that change those call for a client. */
export async function needsClient(target: Target): Promise<boolean> {
  return Boolean(target.peers ?? target.trust) || Boolean(target.env.LEYLINE_PASS) || (await runsAnotherKey(target));
}

/** A signal that fires if a node starts in the home, which will then know more than a client. */
function untilNodeStarts({ paths }: Target, enabled: boolean): { signal: AbortSignal; stop(): void } {
  const controller = new AbortController();
  const look = async (): Promise<void> => {
    if (enabled && (await statusIn(paths).catch(() => undefined))) controller.abort();
  };
  const timer = setInterval(() => void look(), POLL_MS);
  return { signal: controller.signal, stop: () => clearInterval(timer) };
}

/** Settings that a running node ignores. `LEYLINE_PEER` is often set for every command, so it is named only for a miss. */
async function unusedSettings({ paths, env, mdns }: Target, isEmpty: boolean): Promise<string[]> {
  const namesPeer = isEmpty && Boolean(env.LEYLINE_PEER);
  const status = mdns === false || namesPeer ? await statusIn(paths) : undefined;
  const notes: string[] = [];
  if (mdns === false && status?.mdns)
    notes.push('--no-mdns does not apply to the running node, which gave this answer.');
  if (namesPeer && status?.peers === 0)
    notes.push('LEYLINE_PEER is read as a node starts, and this one is running. To ask that peer now, give --peer.');
  return notes;
}

/** The running node's matches, for a client to add to its own. A pass stands in for the whole home, so it gets none. */
async function heldByNode({ paths, env }: Target, query: object): Promise<string[] | undefined> {
  if (env.LEYLINE_PASS) return undefined;
  try {
    const reply = await callNode(paths, 'discover', { query: { ...query, limit: undefined } });
    return (reply as Reply<'discover'> | undefined)?.items;
  } catch (error) {
    if (codeOf(error) === 'not-current') return undefined;
    throw error;
  }
}

export async function discover(
  target: Target,
  args: ArgsOf<'discover'> & { wait?: number },
): Promise<Reply<'discover'>> {
  if (await needsClient(target))
    return call(target, 'discover', args, { items: await heldByNode(target, args.query as object), skipNode: true });
  const reply = await (args.wait ? waitFor(target, args, args.wait) : call(target, 'discover', args));
  return { ...reply, notes: [...(await unusedSettings(target, reply.matched === 0)), ...reply.notes] };
}

/** A wait that began with no node goes on at one that starts meanwhile. */
async function waitFor(target: Target, args: ArgsOf<'discover'>, patience: number): Promise<Reply<'discover'>> {
  const started = process.uptime();
  for (;;) {
    const wait = Math.max(1, Math.round(patience - (process.uptime() - started) * 1000));
    const { signal, stop } = untilNodeStarts(target, true);
    try {
      return await call(target, 'discover', { ...args, wait }, { signal });
    } catch (error) {
      if (error !== signal.reason) throw error;
    } finally {
      stop();
    }
  }
}

async function openWatch(
  { paths }: Target,
  filters: URLSearchParams,
): Promise<AsyncIterable<string> | 'not-current' | undefined> {
  try {
    return await send(paths, { method: 'GET', path: `/v1/watch?${filters.toString()}`, endless: true });
  } catch (error) {
    if (codeOf(error) === 'not-current') return 'not-current';
    throw error;
  }
}

/** One unbroken stream of watch lines: the current matches, `synced`, then changes. Undefined marks each new stream. */
export async function* watchStreams(
  target: Target,
  filters: URLSearchParams,
  { onNote, usableOnly }: WatchOptions,
): AsyncGenerator<string[] | undefined> {
  const parameters = new URLSearchParams(filters);
  if (usableOnly) parameters.set('usable', 'true');
  const ownClient = await needsClient(target);
  let hadNode = !ownClient && target.paths.appSocket !== undefined;
  let lost = false;
  for (;;) {
    const response = ownClient ? undefined : await openWatch(target, parameters);
    if (response === 'not-current' || (!response && hadNode)) {
      if (!lost) onNote(response ? NOT_CURRENT : STOPPED);
      hadNode = lost = true;
      await sleep(POLL_MS);
      continue;
    }
    if (response && lost) onNote('The node is back.');
    if (response && !hadNode) (await unusedSettings(target, false)).forEach(onNote);
    [hadNode, lost] = [Boolean(response), false];
    yield undefined;

    const node = untilNodeStarts(target, !ownClient && !response);
    try {
      if (!response)
        yield* (await import('./offline.js')).watchOffline(
          target,
          queryFrom(filters),
          { onNote, usableOnly },
          node.signal,
        );
      else yield* linesOf(response);
    } catch (error) {
      if (!isGone(error) && codeOf(error) !== 'overflow') throw error;
    } finally {
      node.stop();
    }
  }
}
