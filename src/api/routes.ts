import type { IncomingMessage, ServerResponse } from 'node:http';
import { LeylineError, codeOf, reportOf } from '../model/errors.js';
import { QuerySchema } from '../model/query.js';
import { read } from '../model/schema.js';
import { joinJson } from '../model/slices.js';
import { quote } from '../model/text.js';
import type { ServiceQuery } from '../model/types.js';
import { lookUp } from '../node/lookup.js';
import type { Node } from '../node/node.js';
import { peerReports } from '../node/status.js';
import { changeLine } from '../node/watchers.js';
import type { Held } from '../registry/holding.js';
import { AnswerCache } from './answer-cache.js';
import {
  JSON_TYPE,
  LINES_TYPE,
  endWithLines,
  readJson,
  readJsonLines,
  sendArray,
  sendBytes,
  sendJson,
  write,
} from './http-io.js';
import { flagOf, type Operation, type Serving } from './operation.js';
import { operations, statusOf, type OperationName } from './operations.js';
import { filtersFromUrl, queryFrom } from './query-params.js';
import { prometheusTargets, readServices } from './service-operations.js';

/** What the routes need of the process that serves them. */
export interface Backend extends Serving {
  /** The node, unless it is starting, restarting or stopping. */
  readonly ready?: Node;
  /** Waits while the node is starting, and throws `no-node` once it is stopping. */
  node(): Node | Promise<Node>;
  /** Fires when the present node begins to stop. */
  readonly stopping: AbortSignal;
  /** Keeps the node from stopping until the work is done. */
  hold<T>(work: (node: Node) => Promise<T>): Promise<T>;
  metrics(): Promise<{ type: string; text: string }>;
  stop(): Promise<void>;
}

export interface Exchange {
  backend: Backend;
  request: IncomingMessage;
  response: ServerResponse;
  search: string;
  /** The last part of the path, for a route that ends in `*`. */
  last: string;
  /** Leaves out what this client may not read. */
  accept?: (held: Held) => boolean;
}

type Routes = Record<string, (exchange: Exchange) => Promise<void> | void>;

const BUSY_SIGN_MS = 1000;

function queryIn(search: string): ServiceQuery {
  return read(QuerySchema, queryFrom(filtersFromUrl(search)), (path) => `parameter ${flagOf(path).slice(2)}`);
}

/** Fires when the client hangs up or, if given, when `also` does. */
function untilGone(response: ServerResponse, also?: AbortSignal): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort(new LeylineError('no-node', 'the node is stopping'));
  also?.addEventListener('abort', abort);
  response.on('close', () => {
    also?.removeEventListener('abort', abort);
    if (!response.writableFinished) abort();
  });
  if (response.destroyed) abort();
  return controller.signal;
}

async function matches({ backend, search, accept, response }: Exchange): Promise<Held[]> {
  const query = queryIn(search);
  const node = await backend.node();
  const found = await lookUp(node, query, { accept });
  if (node.peering?.isBehind) response.setHeader('leyline-catching-up', 'true');
  return found;
}

const caches = new WeakMap<Node, AnswerCache>();

/** Only a node with nothing to wait for, and nobody to ask, can answer from its cache. */
function listServices(exchange: Exchange): Promise<void> | void {
  const { backend, response, search, accept } = exchange;
  const node = backend.ready;
  const bodiesOf = (found: Held[]): Buffer[] => found.map(({ bytes }) => bytes);
  if (!node?.peering?.isCurrent || accept)
    return matches(exchange).then((found) => sendArray(response, 200, bodiesOf(found)));

  if (!caches.has(node)) caches.set(node, new AnswerCache(node.registry));
  const cache = caches.get(node)!;
  node.lookups++;
  const body = cache.get(search);
  if (body) return sendBytes(response, 200, JSON_TYPE, body);
  const found = node.registry.find(node.resolve(queryIn(search)));
  cache.offer(search, found, () => joinJson('[', bodiesOf(found), ']'));
  return sendArray(response, 200, bodiesOf(found));
}

/** These change nothing, and are also served on the `--http` port. */
export const readRoutes: Routes = {
  'GET /v1/services': listServices,

  'GET /v1/prometheus': async (exchange) =>
    sendArray(exchange.response, 200, await prometheusTargets(await matches(exchange))),

  'GET /v1/watch': async ({ backend, response, search, accept }) => {
    const query = queryIn(search);
    const node = await backend.node();
    await node.peering?.caughtUp();
    response.setHeader('content-type', LINES_TYPE);
    try {
      for await (const changes of node.watchers.watch(node.resolve(query), untilGone(response), accept))
        await write(response, Buffer.concat(changes.flatMap(changeLine)));
      response.end();
    } catch (error) {
      if (codeOf(error) !== 'overflow') throw error;
      response.end('{"type":"overflow"}\n');
    }
  },

  'GET /metrics': async ({ backend, response }) => {
    const { type, text } = await backend.metrics();
    sendBytes(response, 200, type, Buffer.from(text));
  },
};

export const socketRoutes: Routes = {
  ...readRoutes,

  'GET /v1/status': async ({ backend, response }) =>
    sendJson(response, 200, statusOf({ node: await backend.node(), daemon: backend })),

  'GET /v1/peers': async ({ backend, response }) => sendJson(response, 200, peerReports(await backend.node())),

  'GET /v1/trust': async ({ backend, response }) => sendJson(response, 200, (await backend.node()).trustList.list()),

  'POST /v1/services': async ({ backend, request, response }) => {
    const body =
      request.headers['content-type'] === LINES_TYPE ? await readJsonLines(request) : await readJson(request);
    const run = await operations.register.prepare({ origin: 'the request body' }, Array.isArray(body) ? body : [body]);
    const { items } = await backend.hold(async (node) => run({ node }));
    return Array.isArray(body) ? sendArray(response, 200, items) : sendBytes(response, 200, JSON_TYPE, items[0]!);
  },

  'DELETE /v1/services/*': async ({ backend, response, last }) => {
    if (!/^[0-9a-f]{32}$/i.test(last)) throw new LeylineError('not-found', `${quote(last)} is not a service ID`);
    const run = await operations.unregister.prepare({ service: last }, []);
    return sendArray(response, 200, (await backend.hold(async (node) => run({ node }))).items);
  },

  // The rest are the CLI's own, and may change with it.

  'POST /v1/call/*': async ({ backend, request, response, last }) => {
    if (!Object.hasOwn(operations, last))
      throw new LeylineError(
        'not-found',
        `the running node has no operation ${quote(last)}`,
        'It may be an older version. Restart it.',
      );
    const [args, ...items] = await readJsonLines(request);
    const operation = operations[last as OperationName] as Operation<unknown, { items?: Buffer[] }>;
    const busySign = setInterval(() => response.write('\n'), BUSY_SIGN_MS);
    try {
      const run = await operation.prepare(args ?? {}, items);
      const work = async (node: Node): Promise<{ items?: Buffer[] }> =>
        run({ node, daemon: backend, signal: untilGone(response, backend.stopping) });
      // A rotation restarts the node, and so must not hold it.
      const holds = (operation.needs === 'write' || operation.needs === 'sign') && last !== 'rotate';
      const result = holds ? await backend.hold(work) : await work(await backend.node());
      clearInterval(busySign);
      await endWithLines(response, [
        Buffer.from(JSON.stringify({ result: { ...result, items: result.items?.length } })),
        ...(result.items ?? []),
      ]);
    } catch (error) {
      clearInterval(busySign);
      const retry = codeOf(error) === 'no-node' && backend.stopping.aborted;
      response.end(`${JSON.stringify({ error: { ...reportOf(error), retry } })}\n`);
    }
  },

  /** Advertises a service for as long as the connection stays open. */
  'POST /v1/lease': async ({ backend, request, response }) => {
    const services = await readServices([await readJson(request)], undefined);
    await backend.hold(async ({ registrar, peering }) => {
      const { registrations, descriptors } = await registrar.register(services, { save: false });
      const release = (): void => registrar.release(registrations[0]!);
      if (response.destroyed) return release();
      response.on('close', release);
      backend.stopping.addEventListener('abort', () => response.end(), { signal: untilGone(response) });
      await peering?.acknowledgements();
      if (!response.writableEnded) response.write(descriptors[0]);
    });
  },

  /** The answer never ends: the connection closes when the process does. */
  'POST /v1/stop': ({ backend, response }) => {
    response.write(`${process.pid}\n`);
    const busySign = setInterval(() => response.write('\n'), BUSY_SIGN_MS).unref();
    response.on('close', () => clearInterval(busySign));
    void backend.stop();
  },
};
