import type { ServerResponse } from 'node:http';
import { LeylineError, codeOf, reportOf } from '../model/errors.js';
import { quote } from '../model/text.js';
import type { Node } from '../node/node.js';
import { peerReports } from '../node/peer-reports.js';
import { untilGone, type RouteTable } from './exchange.js';
import { JSON_TYPE, LINES_TYPE, endWithLines, sendArray, sendBytes, sendJson } from './http-answers.js';
import { readJson, readJsonLines } from './http-requests.js';
import type { Operation } from './operation.js';
import { operations, statusOf, type OperationName } from './operations.js';
import { readRoutes } from './read-routes.js';
import { readServices } from './service-operations.js';

const BUSY_SIGN_MS = 1000;

/** Sends a blank line every second, by which a command tells a busy node from a frozen one. Returns how to end that. */
function showBusy(response: ServerResponse): () => void {
  const timer = setInterval(() => response.write('\n'), BUSY_SIGN_MS).unref();
  const end = (): void => clearInterval(timer);
  response.on('close', end);
  return end;
}

export const socketRoutes: RouteTable = {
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
    return Array.isArray(body) ? sendArray(response, items) : sendBytes(response, 200, JSON_TYPE, items[0]!);
  },

  'DELETE /v1/services/*': async ({ backend, response, last }) => {
    if (!/^[0-9a-f]{32}$/i.test(last)) throw new LeylineError('not-found', `${quote(last)} is not a service ID`);
    const run = await operations.unregister.prepare({ service: last }, []);
    return sendArray(response, (await backend.hold(async (node) => run({ node }))).items);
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
    const endBusy = showBusy(response);
    try {
      const run = await operation.prepare(args ?? {}, items);
      const work = async (node: Node): Promise<{ items?: Buffer[] }> =>
        run({ node, daemon: backend, signal: untilGone(response, backend.stopping) });
      // A rotation restarts the node, and so must not hold it.
      const holds = (operation.needs === 'write' || operation.needs === 'sign') && last !== 'rotate';
      const result = holds ? await backend.hold(work) : await work(await backend.node());
      endBusy();
      await endWithLines(response, [
        Buffer.from(JSON.stringify({ result: { ...result, items: result.items?.length } })),
        ...(result.items ?? []),
      ]);
    } catch (error) {
      endBusy();
      const retry = codeOf(error) === 'no-node' && (backend.isEnding || backend.stopping.aborted);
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
    showBusy(response);
    void backend.stop();
  },
};
