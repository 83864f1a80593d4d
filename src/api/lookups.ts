/** `discover` and `watch` for a command: from the running node where it can answer, else from a short-lived one. */
import { codeOf } from '../model/errors.js';
import { pause, runsAnotherKey, type Target } from './caller.js';
import { callNode, isGone, send } from './client.js';
import type { ShortLivedOptions } from './offline.js';
import type { ArgsOf, Reply, Status } from './operations.js';
import { filtersToUrl, queryFrom, type Filters } from './query-params.js';

const POLL_MS = 200;

/** A running node has its own peers and trust, so options that change those call for a node of their own. */
async function needsOwnNode(target: Target, { peers, trust }: ShortLivedOptions): Promise<boolean> {
  return Boolean(peers ?? trust) || (await runsAnotherKey(target));
}

/** A signal that fires if a node starts in the home, which will then know more than a short-lived one. */
function untilNodeStarts({ paths }: Target, enabled: boolean): { signal: AbortSignal; stop(): void } {
  const controller = new AbortController();
  const look = async (): Promise<void> =>
    void (enabled && (await callNode(paths, 'status', {}).catch(() => undefined)) && controller.abort());
  const timer = setInterval(() => void look(), POLL_MS);
  return { signal: controller.signal, stop: () => clearInterval(timer) };
}

async function mdnsNotes({ paths }: Target, { mdns }: ShortLivedOptions): Promise<string[]> {
  const status = mdns === false ? ((await callNode(paths, 'status', {})) as Status | undefined) : undefined;
  return status?.mdns ? ['--no-mdns does not apply to the running node, which gave this answer.'] : [];
}

/** The variable is often set for every command, so it is mentioned only when it might explain an empty answer. */
async function peerNotes({ paths, env }: Target): Promise<string[]> {
  const status = env.LEYLINE_PEER ? ((await callNode(paths, 'status', {})) as Status | undefined) : undefined;
  return status?.peers === 0
    ? ['LEYLINE_PEER is read as a node starts, and this one is running. To ask that peer now, give --peer.']
    : [];
}

export async function discover(
  target: Target,
  options: ShortLivedOptions,
  args: ArgsOf<'discover'> & { wait?: number },
): Promise<Reply<'discover'>> {
  const ownNode = await needsOwnNode(target, options);
  const started = process.uptime();
  for (;;) {
    const wait = args.wait && Math.max(1, Math.round(args.wait - (process.uptime() - started) * 1000));
    // With a node of its own, the command still adds what the running one holds.
    const asked = ownNode ? { query: { ...(args.query as object), limit: undefined } } : { ...args, wait };
    const running = (await callNode(target.paths, 'discover', asked)) as Reply<'discover'> | undefined;
    if (running && !ownNode) {
      const unused = [...(await mdnsNotes(target, options)), ...(running.matched === 0 ? await peerNotes(target) : [])];
      return { ...running, notes: [...unused, ...running.notes] };
    }

    const node = untilNodeStarts(target, !ownNode && Boolean(wait));
    try {
      return await (
        await import('./offline.js')
      ).discoverOffline(target, options, { ...args, wait }, running?.items ?? [], node.signal);
    } catch (error) {
      if (!node.signal.aborted) throw error;
    } finally {
      node.stop();
    }
  }
}

/** One unbroken stream of watch lines: the current matches, `synced`, then changes. Undefined marks each new stream. */
export async function* watchStreams(
  target: Target,
  options: ShortLivedOptions,
  filters: Filters,
  onNote: (note: string) => void,
): AsyncGenerator<string[] | undefined> {
  const ownNode = await needsOwnNode(target, options);
  let hadNode = false;
  let lost = false;
  for (;;) {
    const response = ownNode
      ? undefined
      : await send(target.paths, { method: 'GET', path: `/v1/watch?${filtersToUrl(filters)}`, endless: true });
    if (!response && hadNode) {
      if (!lost)
        onNote('The node has stopped. Waiting for it to return; until then, what was last shown may be out of date.');
      lost = true;
      await pause(POLL_MS);
      continue;
    }
    if (response && lost) onNote('The node is back.');
    if (response && !hadNode) (await mdnsNotes(target, options)).forEach(onNote);
    [hadNode, lost] = [Boolean(response), false];
    yield undefined;

    const node = untilNodeStarts(target, !ownNode && !response);
    try {
      if (!response)
        yield* (await import('./offline.js')).watchOffline(target, options, queryFrom(filters), onNote, node.signal);
      else yield* linesOf(response);
    } catch (error) {
      if (!isGone(error) && codeOf(error) !== 'overflow') throw error;
    } finally {
      node.stop();
    }
  }
}

/** Whole lines only, read no faster than they are taken. */
async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string[]> {
  let partial = '';
  for await (const chunk of chunks) {
    const lines = (partial + chunk).split('\n');
    partial = lines.pop()!;
    yield lines;
  }
}
