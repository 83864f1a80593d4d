import { once } from 'node:events';
import { mkdtemp, rm, rmdir, symlink } from 'node:fs/promises';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { isIP, type AddressInfo } from 'node:net';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { storageError } from '../home/files.js';
import { fitsSocket, socketTarget, type HomePaths } from '../home/paths.js';
import { listenAt } from '../system/unix-socket.js';
import { formatHostPort, parseHostPort } from '../util/address.js';
import { LeylineError } from '../util/errors.js';
import { paced } from '../util/slices.js';
import { quote } from '../util/text.js';
import type { Exchange, RouteTable } from './exchange.js';
import { sendError, sendJson } from './answers.js';
import { cannotListen, filterFor, type Backend, type Listener } from '../operations/backend.js';
import { refuseKeyValue } from './consul/routes.js';
import { inOrder } from './pipelining.js';
import { readRoutes } from './read-routes.js';
import { socketRoutes } from './socket-routes.js';
import { upgradeToCalls } from './connect-route.js';

/** Prometheus, as a client of Consul's API, keeps a connection for each service. */
const MOST_TCP_CLIENTS = 2560;
/** Not `os.tmpdir()`, which can itself be too long. */
const SHORT_SOCKET_PREFIX = '/tmp/leyline-';

export async function dispatch(
  routes: RouteTable,
  backend: Backend,
  request: IncomingMessage,
  response: ServerResponse,
  accept?: Exchange['accept'],
): Promise<void> {
  const { method, url = '' } = request;
  const mark = url.indexOf('?');
  const path = mark < 0 ? url : url.slice(0, mark);
  // No route has more than three fixed parts, and the name after those may hold slashes.
  const cut = /^(\/[^/]*){0,3}\//.exec(path)?.[0].length ?? 0;
  const pattern = `${path.slice(0, cut)}*`;
  const route = routes[`${method} ${path}`] ?? routes[`${method} ${pattern}`];
  try {
    if (route)
      return await route({ backend, request, response, accept, search: url.slice(path.length), last: path.slice(cut) });
    refuseKeyValue(path);
    const allowed = Object.keys(routes)
      .map((key) => key.split(' '))
      .filter(([, each]) => each === path || each === pattern)
      .map(([each]) => each);
    if (allowed.length === 0 && ('POST /v1/services' in routes || method === 'GET'))
      throw new LeylineError('not-found', `there is no route ${quote(path)}`);
    response.setHeader('allow', allowed.join(', '));
    sendJson(response, 405, {
      error: {
        code: 'refused',
        message: `${method} is not allowed on ${quote(path)}`,
        hint: 'Changes are taken only on the Unix socket.',
      },
    });
  } catch (error) {
    sendError(response, error);
  }
}

async function removeSocket(paths: HomePaths): Promise<void> {
  const target = socketTarget(paths);
  await rm(paths.socket, { force: true });
  if (target === paths.socket || !target?.startsWith(SHORT_SOCKET_PREFIX)) return;
  // After a crash the directory may be gone, or someone else's.
  await rm(target, { force: true })
    .then(() => rmdir(dirname(target)))
    .catch(() => undefined);
}

/** Needs the home's lock, since it replaces any socket that a crash left behind. Open connections outlive `close`. */
export async function listenOnSocket(paths: HomePaths, backend: Backend): Promise<Listener> {
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (request, response) =>
    inOrder(response, () => void dispatch(socketRoutes, backend, request, response)),
  );
  server.on('upgrade', (request, socket) => upgradeToCalls(backend, request, socket));
  try {
    await removeSocket(paths);
    const address = fitsSocket(paths.socket) ? paths.socket : join(await mkdtemp(SHORT_SOCKET_PREFIX), 'leyline.sock');
    await listenAt(server, address, { mode: 0o600, backlog: 4096 });
    if (address !== paths.socket) await symlink(address, paths.socket);
    const close = (): Promise<void> => {
      server.close();
      return removeSocket(paths);
    };
    return { address, close };
  } catch (error) {
    server.close();
    throw storageError('write', paths.socket, error);
  }
}

/**
 * A page can reach a local port under a name that its author controls (DNS rebinding), so only addresses and this
 * host's own names are answered. A browser marks a page's own requests with Origin.
 */
function refuseBrowsers({ headers }: IncomingMessage, boundHost: string): LeylineError | undefined {
  const host = (headers.host ?? '')
    .toLowerCase()
    .replace(/:\d+$/, '')
    .replace(/^\[|\]$/g, '');
  if (headers.origin !== undefined) return new LeylineError('refused', 'requests from web pages are not answered');
  if (host === boundHost || host === 'localhost' || isIP(host) || host === hostname().toLowerCase()) return undefined;
  return new LeylineError(
    'refused',
    `requests for the host ${quote(host)} are not answered`,
    'Use the IP address, or give that name to --http.',
  );
}

export async function listenOnPort(endpoint: string, backend: Backend): Promise<Listener> {
  const { host, port } = parseHostPort(endpoint)!;
  const server: Server = createServer(
    { headersTimeout: 10_000, connectionsCheckingInterval: 5000 },
    (request: IncomingMessage, response: ServerResponse) => {
      const refusal = refuseBrowsers(request, host);
      const accept = filterFor(request.socket.remoteAddress);
      const answer = (): Promise<void> | void =>
        refusal ? sendError(response, refusal) : dispatch(readRoutes, backend, request, response, accept);
      inOrder(response, () => void paced(answer));
    },
  );
  server.maxConnections = MOST_TCP_CLIENTS;
  await once(server.listen({ host, port }), 'listening').catch((error: unknown) =>
    Promise.reject(cannotListen('--http', endpoint, error)),
  );
  return {
    address: formatHostPort({ host, port: (server.address() as AddressInfo).port }),
    close: async () => {
      server.close().closeAllConnections();
    },
  };
}
