import { codeOf } from '../util/errors.js';
import { QuerySchema } from '../model/query.js';
import { Flag, read } from '../util/schema.js';
import type { ServiceQuery } from '../model/types.js';
import { known, lookUp, type LookupOptions } from '../node/lookup.js';
import { changeLine } from '../registry/watchers.js';
import type { Held } from '../registry/holding.js';
import { AnswerCaches } from '../node/answer-cache.js';
import { untilClosed, untilGone, type Exchange, type RouteTable } from './exchange.js';
import { JSON_TYPE, LINES_TYPE, sendArray, sendBytes, sendJson, streamArray, write } from './answers.js';
import { flagOf } from '../operations/operation.js';
import { queryFrom, switchValue } from '../model/typed-query.js';
import { targetOf } from '../formats/prometheus-targets.js';
import { callerAt, worksFor } from '../node/reach.js';
import type { Withheld } from '../registry/withheld.js';
import { consulRoutes } from './consul/routes.js';

function queryIn(search: string): ServiceQuery {
  return read(QuerySchema, queryFrom(new URLSearchParams(search)), (path) => `parameter ${flagOf(path).slice(2)}`);
}

/** For a route that takes one switch beside the filters. */
function queryAndSwitch(search: string, name: string): { query: ServiceQuery; isOn: boolean } {
  const parameters = new URLSearchParams(search);
  const isOn = parameters.has(name) && read(Flag, switchValue(parameters.get(name)!), `parameter ${name}`);
  parameters.delete(name);
  return { query: queryIn(parameters.toString()), isOn };
}

/** What the client may see, less the URLs that cannot work from where it is. */
function usableBy({ request, accept }: Exchange): (service: Held | Withheld) => boolean {
  const caller = callerAt(request.socket.remoteAddress);
  return (service) => (accept?.(service) ?? true) && worksFor(service, caller);
}

/** Throws, or marks the response, where the node is in doubt. */
async function matches(
  { backend, accept, response }: Pick<Exchange, 'backend' | 'response'> & Pick<LookupOptions, 'accept'>,
  query: ServiceQuery,
  whole: boolean,
): Promise<Held[]> {
  const node = await backend.node();
  const answer = await lookUp(node, query, { accept, signal: untilClosed(response.req.socket) });
  if (answer.doubt) response.setHeader('leyline-stale', 'true');
  if (node.peering.isBehind) response.setHeader('leyline-catching-up', 'true');
  return known(answer, { whole });
}

/** An answer of more services than this is too large for the cache. */
const MOST_KEPT = 1024;
const caches = new AnswerCaches();

async function listServices(exchange: Exchange): Promise<void> {
  const { response, search } = exchange;
  const cache = exchange.accept ? undefined : caches.of(exchange.backend.ready);
  const body = cache?.get(search);
  if (body) return sendBytes(response, 200, JSON_TYPE, body);
  const revision = exchange.backend.ready?.home.registry.revision ?? -1;
  const query = queryIn(search);
  const found = await matches(exchange, query, Object.keys(query).length === 0);
  if (found.length > MOST_KEPT) return streamArray(response, found, ({ bytes }) => bytes);
  const items = found.map(({ bytes }) => bytes);
  return sendArray(response, items, (whole) => cache?.set(search, whole, whole.length, found, revision));
}

/** With `failing`, also the services whose check fails, so that there is something to alert on. A drain is no fault. */
async function listTargets(exchange: Exchange): Promise<void> {
  const { backend, response } = exchange;
  const { query, isOn: withFailing } = queryAndSwitch(exchange.search, 'failing');
  const accept = usableBy(exchange);

  const passing = await matches({ ...exchange, accept }, query, true);
  const { home } = await backend.node();
  const withheld = withFailing ? await home.registry.withheld.find(home.withProviderKey(query)) : [];
  const failing = withheld.filter((each) => each.reason === 'failing-check' && accept(each));
  await streamArray(response, [...passing, ...failing].slice(0, query.limit), (service) => {
    const health = 'reason' in service ? 'failing' : 'passing';
    const target = targetOf(service, withFailing ? health : undefined);
    return target && Buffer.from(JSON.stringify(target));
  });
}

/** These change nothing, and are also served on the `--http` port. */
export const readRoutes: RouteTable = {
  ...consulRoutes,

  'GET /v1/services': listServices,

  'GET /v1/prometheus': listTargets,

  'GET /v1/watch': async (exchange) => {
    const { backend, response, search } = exchange;
    const { query, isOn: usableOnly } = queryAndSwitch(search, 'usable');
    const accept = usableOnly ? usableBy(exchange) : exchange.accept;
    const node = await backend.node();
    await node.peering.caughtUp();
    await matches({ ...exchange, accept }, { ...query, limit: 1 }, true);
    response.setHeader('content-type', LINES_TYPE);
    try {
      for await (const changes of node.watch(query, { signal: untilGone(response), accept, keepsLast: usableOnly }))
        await write(response, Buffer.concat(changes.flatMap(changeLine)));
      response.end();
    } catch (error) {
      if (codeOf(error) !== 'overflow') throw error;
      response.end('{"type":"overflow"}\n');
    }
  },

  'GET /v1/health': ({ backend, response }) => {
    const state = backend.ready?.certainty ?? 'starting';
    sendJson(response, state === 'current' ? 200 : 503, { state });
  },

  'GET /metrics': async ({ backend, response }) => {
    const { scrape } = await import('./metrics.js');
    const { type, text } = await scrape(await backend.node());
    sendBytes(response, 200, type, Buffer.from(text));
  },
};
