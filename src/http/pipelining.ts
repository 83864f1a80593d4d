/** A client may send many requests without reading an answer. Node would have them all answered at once, into memory. */
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

/** Over all connections. */
const MOST_QUEUED = 2048;

const queues = new WeakMap<Socket, { length: number }>();
let queued = 0;

function queueOf(socket: Socket): { length: number } {
  const known = queues.get(socket);
  if (known) return known;
  const queue = { length: 0 };
  queues.set(socket, queue);
  socket.once('close', () => {
    queued -= queue.length;
    queue.length = 0;
  });
  return queue;
}

/** Answers once the connection's earlier answers have been sent. Past the limit, the connection is closed instead. */
export function inOrder(response: ServerResponse, answer: () => void): void {
  const { socket } = response.req;
  if (response.socket) return answer();
  if (socket.destroyed || queued >= MOST_QUEUED) return void socket.destroy();
  const queue = queueOf(socket);
  queue.length++;
  queued++;
  response.once('socket', () => {
    if (socket.destroyed) return;
    queue.length--;
    queued--;
    // Node is still in the middle of handing over the socket.
    queueMicrotask(answer);
  });
}
