/** The socket on which other users' programs look services up and register their own. */
import { lstat, rm, stat } from 'node:fs/promises';
import { createServer } from 'node:http';
import { dirname } from 'node:path';
import { fitsSocket } from '../home/paths.js';
import { notForApps } from '../operations/app-limits.js';
import { cannotListen, type Backend, type Listener } from '../operations/backend.js';
import { isListening, listenAt } from '../system/unix-socket.js';
import { paced } from '../util/slices.js';
import { quote } from '../util/text.js';
import type { RouteTable } from './exchange.js';
import { inOrder } from './pipelining.js';
import { dispatch } from './server.js';
import { socketRoutes } from './socket-routes.js';

/** Each wrapped command and each watcher holds one. */
const MOST_CLIENTS = 2048;

/** Those that change something also go through `screenForApp`. */
const OPEN_TO_APPS = [
  'GET /v1/services',
  'GET /v1/watch',
  'GET /v1/prometheus',
  'GET /v1/health',
  'GET /v1/status',
  'POST /v1/services',
  'DELETE /v1/services/*',
  'POST /v1/call/*',
  'POST /v1/lease',
];

const appRoutes: RouteTable = Object.fromEntries(
  Object.entries(socketRoutes).map(([key, route]): [string, RouteTable[string]] => [
    key,
    (exchange) => {
      if (!OPEN_TO_APPS.includes(key)) throw notForApps(quote(key));
      return route({ ...exchange, byApp: true });
    },
  ]),
);

/** Removes a socket that a crash left behind, and nothing else. */
async function makeWay(path: string): Promise<void> {
  if (!fitsSocket(path)) throw new Error('the path is too long for a socket');
  // Binding would call a missing directory a lack of permission.
  await stat(dirname(path));
  const found = await lstat(path).catch(() => undefined);
  if (!found) return;
  if (!found.isSocket()) throw new Error('there is a file of that name');
  if (await isListening(path)) throw new Error('another program is listening there');
  await rm(path);
}

/** Open connections outlive `close`, as on the node's own socket. */
export async function listenForApps(path: string, backend: Backend): Promise<Listener> {
  const server = createServer({ headersTimeout: 10_000, connectionsCheckingInterval: 5000 }, (request, response) =>
    inOrder(response, () => void paced(() => dispatch(appRoutes, backend, request, response))),
  );
  server.maxConnections = MOST_CLIENTS;
  try {
    await makeWay(path);
    await listenAt(server, path, { mode: 0o660, backlog: MOST_CLIENTS });
  } catch (error) {
    throw cannotListen('--app-socket', path, error);
  }
  return { address: path, close: async () => void server.close() };
}
