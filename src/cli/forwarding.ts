/** The three things that `connect` can join to a service: stdio, a local port, and a port for one command. */
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Connector } from '../client/connector.js';
import type { Target } from '../client/target.js';
import { relaxHeap } from '../daemon/heap.js';
import type { ServiceDescriptor } from '../model/types.js';
import { Flow, SOCKET_OPTIONS, cut, join } from '../tunnel/join.js';
import { formatHostPort, type HostPort } from '../util/address.js';
import { SECOND } from '../util/duration.js';
import { LeylineError, messageOf, reportOf } from '../util/errors.js';
import { plural, printable } from '../util/text.js';
import { within } from '../util/until.js';
import type { Session } from './command.js';
import type { Output } from './output/output.js';
import { runCommand } from './wrapped-command.js';

/** A connection to the local port waits at least this long for an instance, so that a restart fails none. */
const RESTART_WAIT = 5 * SECOND;
const REPEAT_NOTE_AFTER = 10 * SECOND;
/** A command may exit with what it sent still on its way. */
const LAST_BYTES_WAIT = 5 * SECOND;
const BACKLOG = 4096;

export interface Forwarding {
  target: Target;
  filters: URLSearchParams;
  wait: number;
}

async function withConnector<T>(
  { target, filters }: Forwarding,
  use: (connector: Connector) => Promise<T>,
): Promise<T> {
  const connector = new Connector(target, filters, relaxHeap);
  return use(connector).finally(() => connector.close());
}

/** Node never closes its stdout, so its reader would not see the end while this process still has input to send. */
function closeStdout(): void {
  closeSync(1);
  // This takes the lowest free number, so that no later socket becomes stdout.
  openSync('/dev/null', 'w');
}

export function forwardStdio(forwarding: Forwarding): Promise<void> {
  const { stdin, stdout } = process;
  return withConnector(forwarding, async (connector) => {
    const call = await connector.open(forwarding.wait);
    const closed = once(call, 'close');
    const [up, down] = [new Flow(stdin, call), new Flow(call, stdout)];
    stdin.once('end', () => up.afterWrites(() => call.end())).once('error', (error) => call.destroy(error));
    // A person at a terminal has nothing more to say to a service that has hung up.
    call.once('end', () => down.afterWrites(stdin.isTTY ? () => call.end() : closeStdout));
    await closed;
  });
}

/** Says why connections fail, but not again and again. */
function failureNoter(out: Output): (error: unknown) => void {
  let last = { message: '', at: -Infinity };
  return (error) => {
    const { message, hint } = reportOf(error);
    if (message === last.message && performance.now() - last.at < REPEAT_NOTE_AFTER) return;
    last = { message, at: performance.now() };
    out.note(`warning: ${message}`, ...(hint ? [`  ${hint}`] : []));
  };
}

interface Port {
  bound: HostPort;
  /** Takes no more connections, and resolves once the open ones have closed or have stopped moving. */
  finish(): Promise<void>;
  /** Cuts what is open. */
  stop(): void;
}

async function listen(out: Output, connector: Connector, address: HostPort, wait: number): Promise<Port> {
  const noteFailure = failureNoter(out);
  const sockets = new Set<Socket>();
  const server = createServer({ ...SOCKET_OPTIONS, pauseOnConnect: true }, (socket) => {
    sockets.add(socket.on('error', () => undefined).once('close', () => sockets.delete(socket)));
    connector.open(Math.max(wait, RESTART_WAIT)).then(
      (call) => join(socket, call),
      (error: unknown) => {
        noteFailure(error);
        cut(socket);
      },
    );
  });
  await once(server.listen({ ...address, backlog: BACKLOG }), 'listening').catch((error: unknown) => {
    const message = `cannot listen on ${formatHostPort(address)}: ${messageOf(error)}`;
    throw new LeylineError('failed', message, 'Choose another address for --listen.');
  });
  server.on('error', noteFailure);
  const open = (): Socket[] => [...sockets].filter(({ destroyed }) => !destroyed);
  const progress = (): string =>
    open()
      .map(({ bytesRead }) => bytesRead)
      .join();
  return {
    bound: { host: address.host, port: (server.address() as AddressInfo).port },
    async finish() {
      // A turn in which to take a connection that is already waiting.
      await nextTurn();
      const closed = once(server.close(), 'close');
      for (let before = ''; open().length > 0 && progress() !== before; await within(LAST_BYTES_WAIT, closed))
        before = progress();
      const { length } = open();
      if (length > 0) out.note(`warning: cut ${plural(length, 'connection')} that the service had not closed`);
    },
    stop() {
      server.close();
      for (const socket of sockets) cut(socket);
    },
  };
}

/** Runs until it is signalled to stop. */
export function forwardPort({ out }: Session, forwarding: Forwarding, address: HostPort): Promise<void> {
  return withConnector(forwarding, async (connector) => {
    const { name } = await connector.find(forwarding.wait);
    const { bound, stop } = await listen(out, connector, address, forwarding.wait);
    const signalled = Promise.race(['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => once(process, signal)));
    const where = formatHostPort(bound);
    await out.result({ address: where }, () => out.lines(`${where} leads to ${printable(name)}`));
    await signalled;
    stop();
  });
}

/** The local address, with the scheme and path that the service advertises. */
function localUrl({ metadata }: ServiceDescriptor, address: HostPort): string {
  const advertised = metadata.url?.includes('://') && URL.canParse(metadata.url) ? new URL(metadata.url) : undefined;
  const url = new URL(`${advertised?.protocol ?? 'http:'}//${formatHostPort(address)}`);
  url.pathname = metadata.path ?? advertised?.pathname ?? '';
  return url.pathname === '/' ? url.href.slice(0, -1) : url.href;
}

/** Resolves to the command's exit code. */
export function forwardWhile(
  { out }: Session,
  forwarding: Forwarding,
  address: HostPort,
  command: string[],
): Promise<number> {
  return withConnector(forwarding, async (connector) => {
    const service = await connector.find(forwarding.wait);
    const { bound, finish, stop } = await listen(out, connector, address, forwarding.wait);
    const env = { LEYLINE_HOST: bound.host, LEYLINE_PORT: String(bound.port), LEYLINE_URL: localUrl(service, bound) };
    const code = await runCommand(out, command, { env });
    await finish();
    stop();
    return code;
  });
}
