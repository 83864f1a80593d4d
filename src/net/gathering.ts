/** Left alone, libp2p spends four packets and a reply on one small frame. Both remedies reach into its internals. */
import type { Socket } from 'node:net';
import type { MultiaddrConnection, Stream } from '@libp2p/interface';

interface YamuxStream {
  recvWindow: number;
  recvWindowCapacity: number;
  sendWindowUpdate(): void;
}

/**
 * Holds a socket's writes until the current task ends, so that a length prefix and its payload leave together. It sits
 * in the gater, the one hook that is given the connection, and refuses nothing.
 */
export function gatherWrites(connection: MultiaddrConnection): false {
  const { socket } = connection as { socket?: Socket };
  if (!socket) return false;
  const write = socket.write.bind(socket) as (chunk: Uint8Array) => boolean;
  socket.write = (chunk: Uint8Array): boolean => {
    if (!socket.writableCorked) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    return write(chunk);
  };
  return false;
}

/** Gives back receive window once half is used, and not after every frame. For a stream whose protocol is agreed. */
export function gatherWindowUpdates(stream: Stream): void {
  const yamux = stream as unknown as YamuxStream;
  const send = yamux.sendWindowUpdate.bind(yamux);
  yamux.sendWindowUpdate = () => {
    if (yamux.recvWindowCapacity <= yamux.recvWindow / 2) send();
  };
}
