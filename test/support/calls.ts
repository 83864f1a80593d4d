// Backends and clients for tests of `connect`.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { listening } from './cli.js';
import { later } from './dispose.js';

/** A TCP server that does not close its side when the client does. Gives its address, and the sockets that it has taken. */
export async function backend(onConnection = (socket) => socket.pipe(socket)) {
  const sockets = [];
  const server = createServer({ allowHalfOpen: true }, onConnection).on('connection', (each) => sockets.push(each));
  return { address: `127.0.0.1:${await listening(server)}`, sockets, server };
}

/** Starts `connect --listen`, and gives its process with `port` and `dial`. */
export async function forwarded(home, name, ...args) {
  const forwarder = home.start(['connect', name, '--json', '--listen', '0', ...args]);
  await forwarder.until(({ stdout }) => stdout.endsWith('\n'));
  const port = Number(JSON.parse(forwarder.stdout).address.split(':')[1]);
  function dial() {
    const socket = connect({ host: '127.0.0.1', port, allowHalfOpen: true }).on('error', () => undefined);
    later(() => socket.destroy());
    return socket;
  }
  return Object.assign(forwarder, { port, dial });
}

/** Writes to an echoing stream, and waits for the answer. */
export async function echoes(stream, text = 'hello') {
  stream.write(text);
  expect(String((await once(stream, 'data'))[0])).toBe(text);
  return stream;
}

export const failureOf = async (stream) => (await once(stream.resume(), 'error'))[0];

/** A process that has ended and has yet to be reaped is not running. */
export function isRunning(pid) {
  try {
    process.kill(Number(pid), 0);
    return process.platform !== 'linux' || !readFileSync(`/proc/${pid}/stat`, 'latin1').includes(') Z ');
  } catch {
    return false;
  }
}
