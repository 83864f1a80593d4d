import { setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import * as v from 'valibot';
import { QuerySchema } from '../model/query.js';
import type { Backend } from '../operations/backend.js';
import { flagOf } from '../operations/operation.js';
import type { Call } from '../tunnel/call.js';
import { CallError } from '../tunnel/errors.js';
import { join } from '../tunnel/join.js';
import { UPGRADE, sessionOn } from '../tunnel/local.js';
import { queryFrom } from '../model/typed-query.js';
import { Count, read } from '../util/schema.js';

/** Each call's request is for how many milliseconds to wait for an instance. */
const Wait = v.pipe(v.string(), v.transform(Number), Count) as v.GenericSchema<unknown, number>;

/**
 * `GET /v1/connect?FILTERS` with an upgrade: the command's way to call services as this node. Whoever can ask this
 * has the node's rights everywhere, so it belongs on the home's own socket and nowhere else.
 */
export function upgradeToCalls(backend: Backend, { url = '', headers }: IncomingMessage, socket: Duplex): void {
  const [path, search] = url.split('?');
  socket.on('error', () => undefined);
  if (path !== '/v1/connect' || headers.upgrade !== UPGRADE) return void socket.end('HTTP/1.1 400 Bad Request\r\n\r\n');
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${UPGRADE}\r\n\r\n`);
  const gone = new AbortController();
  setMaxListeners(0, gone.signal);
  const node = backend.node();
  let query: v.InferOutput<typeof QuerySchema> | undefined;

  async function place(call: Call, request: string): Promise<void> {
    query ??= read(QuerySchema, queryFrom(new URLSearchParams(search)), flagOf);
    const { caller } = await node;
    const far = await caller.open(query, { wait: read(Wait, request, '--wait'), signal: gone.signal });
    if (!call.destroyed) call.accept();
    join(call, far);
  }
  const session = sessionOn(
    socket,
    (call, request) => void place(call, request).catch((error: Error) => call.destroy(error)),
  );
  session.once('close', () => gone.abort());

  // The session ends with its node, whose process may live on, so that the command asks the next one.
  const leave = (): void => session.close(new CallError('stopping'));
  node.then(() => {
    if (backend.stopping.aborted) leave();
    else backend.stopping.addEventListener('abort', leave, { signal: gone.signal });
  }, leave);
}
