import { codeOf } from '../model/errors.js';
import { QuerySchema } from '../model/query.js';
import { read } from '../model/schema.js';
import { joinJson } from '../model/slices.js';
import type { ServiceQuery } from '../model/types.js';
import { lookUp, lookUpNow } from '../node/lookup.js';
import type { Node } from '../node/node.js';
import { changeLine } from '../node/watchers.js';
import type { Held } from '../registry/holding.js';
import { AnswerCache } from './answer-cache.js';
import { untilGone, type Exchange, type RouteTable } from './exchange.js';
import { JSON_TYPE, LINES_TYPE, sendArray, sendBytes, write } from './http-answers.js';
import { flagOf } from './operation.js';
import { filtersFromUrl, queryFrom } from './query-params.js';
import { prometheusTargets } from './lookup-operations.js';

function queryIn(search: string): ServiceQuery {
  return read(QuerySchema, queryFrom(filtersFromUrl(search)), (path) => `parameter ${flagOf(path).slice(2)}`);
}

async function matches({ backend, search, accept, response }: Exchange): Promise<Held[]> {
  const query = queryIn(search);
  const node = await backend.node();
  const found = await lookUp(node, query, { accept });
  if (node.peering?.isBehind) response.setHeader('leyline-catching-up', 'true');
  return found;
}

const caches = new WeakMap<Node, AnswerCache>();

/** Only a node with nothing to wait for, and nobody to ask, can answer from its cache. */
function listServices(exchange: Exchange): Promise<void> | void {
  const { backend, response, search, accept } = exchange;
  const node = backend.ready;
  const bodiesOf = (found: Held[]): Buffer[] => found.map(({ bytes }) => bytes);
  if (!node?.peering?.isCurrent || accept)
    return matches(exchange).then((found) => sendArray(response, bodiesOf(found)));

  if (!caches.has(node)) caches.set(node, new AnswerCache(node.registry));
  const cache = caches.get(node)!;
  const body = cache.get(search);
  if (body) {
    node.lookups++;
    return sendBytes(response, 200, JSON_TYPE, body);
  }
  const { revision } = node.registry;
  const answer = (found: Held[]): Promise<void> | void => {
    if (node.registry.revision === revision) cache.offer(search, found, () => joinJson('[', bodiesOf(found), ']'));
    return sendArray(response, bodiesOf(found));
  };
  const found = lookUpNow(node, node.resolve(queryIn(search)));
  return Array.isArray(found) ? answer(found) : found.then(answer);
}

/** These change nothing, and are also served on the `--http` port. */
export const readRoutes: RouteTable = {
  'GET /v1/services': listServices,

  'GET /v1/prometheus': async (exchange) =>
    sendArray(exchange.response, await prometheusTargets(await matches(exchange))),

  'GET /v1/watch': async ({ backend, response, search, accept }) => {
    const query = queryIn(search);
    const node = await backend.node();
    await node.peering?.caughtUp();
    response.setHeader('content-type', LINES_TYPE);
    try {
      for await (const changes of node.watchers.watch(node.resolve(query), untilGone(response), accept))
        await write(response, Buffer.concat(changes.flatMap(changeLine)));
      response.end();
    } catch (error) {
      if (codeOf(error) !== 'overflow') throw error;
      response.end('{"type":"overflow"}\n');
    }
  },

  'GET /metrics': async ({ backend, response }) => {
    const { type, text } = await backend.metrics();
    sendBytes(response, 200, type, Buffer.from(text));
  },
};
