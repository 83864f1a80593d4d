import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import * as v from 'valibot';
import { LIMITS } from '../model/limits.js';
import { SECOND } from '../util/duration.js';
import { duration, fields, read } from '../util/schema.js';
import { LeylineError, otherVersion } from '../util/errors.js';
import { quote } from '../util/text.js';
import { statusOf } from '../operations/node.js';
import { peerReports } from '../diagnosis/peer-reports.js';
import { untilGone, type Exchange, type RouteTable } from './exchange.js';
import { JSON_TYPE, LINES_TYPE, endWithReply, sendArray, sendBytes, sendJson } from './answers.js';
import { bodyLimit, readJson, readJsonLines } from './requests.js';
import { flagOf, type Call, type SomeOperation } from '../operations/operation.js';
import { operations, type OperationName } from '../operations/index.js';
import { screenForApp } from '../operations/app-limits.js';
import { readRoutes } from './read-routes.js';
import { holdLease } from './lease-route.js';

const BUSY_SIGN_MS = 1000;

const StopSchema = fields({ keep: v.optional(duration(SECOND, LIMITS.maxTtl)) });

/** Says "102 Processing" every second until the work is done, by which a command tells a busy node from a frozen one. */
function showingBusy<T>(response: ServerResponse, work: Promise<T>): Promise<T> {
  const timer = setInterval(() => response.writeProcessing(), BUSY_SIGN_MS).unref();
  return work.finally(() => clearInterval(timer));
}

/** @param items are emptied out once checked, or a large request would be held twice until it is answered. */
async function perform(
  { backend, response, byApp }: Exchange,
  name: OperationName,
  given: unknown = {},
  items: unknown[] = [],
): Promise<{ items?: Buffer[] }> {
  if (byApp) screenForApp(name, given, items);
  const operation = operations[name] as SomeOperation;
  const args = await operation.check(given, items);
  items.length = 0;
  const call = (): Call => ({ endpoints: backend.endpoints, signal: untilGone(response, backend.stopping), byApp });
  switch (operation.needs) {
    case 'stopped':
      return backend.whileStopped(async (node) => operation.run(node, args, {}));
    case 'write':
    case 'sign':
      return backend.hold(async (node) => operation.run(node, args, call()));
    default:
      return operation.run(await backend.node(), args, call());
  }
}

export const socketRoutes: RouteTable = {
  ...readRoutes,

  'GET /v1/status': async ({ backend, response }) =>
    sendJson(response, 200, statusOf(await backend.node(), backend.endpoints)),

  'GET /v1/peers': async ({ backend, response }) => {
    const { home, peers } = await backend.node();
    sendJson(response, 200, peerReports(home.registry, peers));
  },

  'GET /v1/trust': async ({ backend, response }) =>
    sendJson(response, 200, (await backend.node()).home.trustList.list()),

  'POST /v1/services': async (exchange) => {
    const { request, response } = exchange;
    const readBody = request.headers['content-type'] === LINES_TYPE ? readJsonLines : readJson;
    const body = await readBody(request, bodyLimit(exchange));
    const given = Array.isArray(body) ? body : [body];
    const { items = [] } = await perform(exchange, 'register', { origin: 'the request body' }, given);
    return Array.isArray(body) ? sendArray(response, items) : sendBytes(response, 200, JSON_TYPE, items[0]!);
  },

  'DELETE /v1/services/*': async (exchange) => {
    const { response, last } = exchange;
    if (!/^[0-9a-f]{32}$/i.test(last)) throw new LeylineError('not-found', `${quote(last)} is not a service ID`);
    const { items = [] } = await perform(exchange, 'unregister', { service: last });
    return sendArray(response, items);
  },

  // The rest are the CLI's own, and may change with it.

  'POST /v1/call/*': async (exchange) => {
    const { request, response, last } = exchange;
    if (!Object.hasOwn(operations, last)) throw otherVersion();
    const lines = await readJsonLines(request, bodyLimit(exchange));
    const result = await showingBusy(response, perform(exchange, last as OperationName, lines.shift(), lines));
    await endWithReply(response, result);
  },

  'POST /v1/lease': holdLease,

  /** The answer never ends: the connection closes when the process does. */
  'POST /v1/stop': ({ backend, response, search }) => {
    const { keep } = read(StopSchema, Object.fromEntries(new URLSearchParams(search)), flagOf);
    response.write(`${process.pid}\n`);
    const sign = setInterval(() => response.write('\n'), BUSY_SIGN_MS).unref();
    response.on('close', () => clearInterval(sign));
    void backend.stop(keep);
  },

  'POST /v1/restart': async ({ backend, response }) => {
    const restarted = backend.restart();
    // The process ends only when the answer has gone, and not at all if the node is still running.
    void Promise.allSettled([restarted, finished(response)]).then(() => (backend.ready ? undefined : backend.stop()));
    await showingBusy(response, restarted);
    response.end();
  },
};
