import { once } from 'node:events';
import { connect, type Server } from 'node:net';
import { codeOf } from '../util/errors.js';

const NOBODY_THERE = ['ECONNREFUSED', 'ENOENT', 'ENOTSOCK'];
/** Its queue is full, as when its process is suspended, or it closed while this connection was in the queue. */
const BUSY = ['EAGAIN', 'ECONNRESET'];

/** Whether a process has this Unix socket open for connections. */
export async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    if (NOBODY_THERE.includes(codeOf(error) ?? '')) return false;
    if (BUSY.includes(codeOf(error) ?? '')) return true;
    throw error;
  } finally {
    socket.destroy();
  }
}

/** The socket has its mode from its first moment. A chmod would come late, and could follow a link put in its place. */
export async function listenAt(
  server: Server,
  path: string,
  { mode, backlog }: { mode: number; backlog: number },
): Promise<void> {
  const umask = process.umask(0o777 & ~mode);
  try {
    server.listen({ path, backlog });
  } finally {
    process.umask(umask);
  }
  await once(server, 'listening');
}
