/** The part of Consul's HTTP API that proxies and monitors read. docs/consul.md lists where it differs. */
import pLimit from 'p-limit';
import type { Holding } from '../../registry/holding.js';
import { formatHostPort, hostPortOf } from '../../util/address.js';
import { invalid } from '../../util/errors.js';
import { inSlices, joinJson, mapInSlices } from '../../util/slices.js';
import { fold, quote } from '../../util/text.js';
import { JSON_TYPE, sendBytes, sendJson, streamArray } from '../answers.js';
import type { Exchange, RouteTable } from '../exchange.js';
import { Catalog } from './catalog.js';
import { DATACENTER, nameIn, readRequest } from './request.js';
import { catalogEntryOf, checkOf, healthEntryOf, nodeCheckOf, nodeOf, serviceOf } from './shapes.js';
import type { ConsulNode, Instance } from './shapes.js';

/** An answer with more instances than this is not kept, and is encoded only as its client reads. */
const MOST_KEPT_INSTANCES = 128;
/** Some clients choose what to ask by the version. This is the one whose answers ours are compared with. */
const CONSUL_VERSION = '1.7.3';
const STATES = ['any', 'passing', 'warning', 'critical'];

const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));
const member = (key: string, value: unknown): Buffer => Buffer.from(`${JSON.stringify(key)}:${JSON.stringify(value)}`);

/** A route that lists the instances of one service, each in the given shape. */
function aboutService(route: string, shape: (instance: Instance, node: ConsulNode) => object): RouteTable[string] {
  return async (exchange) => {
    const { response } = exchange;
    const catalog = await Catalog.open(exchange, nameIn(exchange.last));
    const kept = catalog.kept(route);
    if (kept) return sendBytes(response, 200, JSON_TYPE, kept);
    const instances = await catalog.instances();
    const encode = (instance: Instance): Buffer => json(shape(instance, catalog.nodeOf(instance.holding)));
    if (instances.length > MOST_KEPT_INSTANCES) return streamArray(response, instances, encode);
    const body = joinJson('[', await mapInSlices(instances, encode), ']');
    catalog.keep(route, body);
    sendBytes(response, 200, JSON_TYPE, body);
  };
}

async function tagsByName(catalog: Catalog): Promise<Buffer> {
  const names = new Map<string, Set<string>>();
  await inSlices(await catalog.instances(), ({ name, tags }) => {
    const all = names.getOrInsertComputed(name, () => new Set());
    for (const tag of tags) all.add(tag);
  });
  return joinJson('{', await mapInSlices(names, ([name, tags]) => member(name, [...tags])), '}');
}

/** The list of names is built whole, so clients take turns, and most find it kept. */
const inTurn = pLimit(1);

async function listNames(exchange: Exchange): Promise<void> {
  const { response } = exchange;
  const route = 'names';
  const catalog = await Catalog.open(exchange);
  await inTurn(async () => {
    if (response.destroyed) return;
    const kept = catalog.kept(route);
    const body = kept ?? (await tagsByName(catalog));
    if (!kept) catalog.keep(route, body);
    sendBytes(response, 200, JSON_TYPE, body);
  });
}

async function describeNode(exchange: Exchange): Promise<void> {
  const wanted = fold(nameIn(exchange.last));
  const catalog = await Catalog.open(exchange);
  const holding = (await catalog.providers()).find((each) => {
    const { Node, ID } = catalog.nodeOf(each);
    return [fold(Node), ID, each.key].includes(wanted);
  });
  if (!holding) {
    catalog.confirmNone();
    return sendJson(exchange.response, 200, null);
  }
  const frame = { open: `{"Node":${JSON.stringify(catalog.nodeOf(holding))},"Services":{`, close: '}}' };
  const instances = await catalog.instances(holding.key);
  await streamArray(exchange.response, instances, (each) => member(each.id, serviceOf(each)), frame);
}

async function listChecks(exchange: Exchange): Promise<void> {
  const state = nameIn(exchange.last);
  if (!STATES.includes(state)) throw invalid(`the state ${quote(state)} is not one of ${STATES.join(', ')}`);
  const catalog = await Catalog.open(exchange);
  const subjects: (Holding | Instance)[] = [...(await catalog.providers()), ...(await catalog.instances())];
  await streamArray(exchange.response, subjects, (subject) => {
    const check =
      'holding' in subject
        ? checkOf(subject, catalog.nodeOf(subject.holding))
        : nodeCheckOf(catalog.nodeOf(subject), catalog.isUp(subject));
    return state === 'any' || state === check.Status ? json(check) : undefined;
  });
}

/** Consul's clients take a 404 there for "no such key", and would go on with nothing. */
export function refuseKeyValue(path: string): void {
  if (path.startsWith('/v1/kv/')) throw invalid('leyline has no key-value store');
}

export const consulRoutes: RouteTable = {
  'GET /v1/catalog/services': listNames,
  'GET /v1/catalog/service/*': aboutService('catalog', catalogEntryOf),
  'GET /v1/catalog/node/*': describeNode,
  'GET /v1/health/service/*': aboutService('health', healthEntryOf),
  'GET /v1/health/checks/*': aboutService('checks', checkOf),
  'GET /v1/health/state/*': listChecks,

  'GET /v1/catalog/nodes': async (exchange) => {
    const catalog = await Catalog.open(exchange);
    await streamArray(exchange.response, await catalog.providers(), (holding) => json(catalog.nodeOf(holding)));
  },

  'GET /v1/catalog/datacenters': ({ response, search }) => {
    readRequest(search);
    sendJson(response, 200, [DATACENTER]);
  },

  'GET /v1/agent/self': async ({ backend, response }) => {
    const { registry, trust } = (await backend.node()).home;
    const { ID, Node, Address, Meta } = nodeOf(registry.holding(trust.self), trust);
    sendJson(response, 200, {
      Config: { Datacenter: DATACENTER, NodeName: Node, NodeID: ID, Server: false, Version: CONSUL_VERSION },
      Member: { Name: Node, Addr: Address, Status: 1, Tags: { dc: DATACENTER } },
      Meta,
    });
  },

  /** Each node answers for itself. Consul's answer is empty while it has no leader, and ours while in doubt. */
  'GET /v1/status/leader': async ({ backend, response, search }) => {
    readRequest(search);
    const { certainty, addresses } = await backend.node();
    const [address = '/ip4/127.0.0.1/tcp/0'] = addresses;
    sendJson(response, 200, certainty === 'current' ? formatHostPort(hostPortOf(address)) : '');
  },
};
