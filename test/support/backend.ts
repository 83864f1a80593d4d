import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { listening } from './cli.js';

/** An HTTP server that answers each request only when the test says how. */
export async function scriptedBackend() {
  const waiting = [];
  const arrivals = new EventEmitter();
  const port = await listening(createServer((_, response) => arrivals.emit('request', waiting.push(response))));
  const asked = async () => {
    while (!waiting.some((response) => !response.destroyed)) await once(arrivals, 'request');
  };
  return {
    url: `http://127.0.0.1:${port}/`,
    /** Resolves once a request is waiting, by when the answer before it has been acted on. */
    asked,
    async answer(...statuses) {
      for (const status of statuses) {
        await asked();
        for (const response of waiting.splice(0)) response.writeHead(status).end();
      }
    },
  };
}

/** Each of a node's own services by name, as its state or else as why its check fails. */
export async function healthOf(node) {
  const response = await node.http('/v1/call/local', { method: 'POST', body: { query: {} } });
  const [{ result }, ...services] = response.text().trim().split('\n').map(JSON.parse);
  return Object.fromEntries(
    result.states.map(({ state, lastFailure }, index) => [
      services[index].name,
      state === 'failing' ? lastFailure.detail : state,
    ]),
  );
}
