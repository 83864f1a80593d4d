import { matcher } from '../model/query.js';
import type { ServiceQuery } from '../model/types.js';
import type { Held } from '../registry/holding.js';
import type { Node } from './node.js';
import { until } from './until.js';

export interface LookupOptions {
  /** How many matches to wait for. */
  min?: number;
  wait?: number;
  signal?: AbortSignal;
  accept?: (held: Held) => boolean;
}

/** Answers a query from the local registry, after any brief wait that makes the answer current. */
export async function lookUp(
  node: Node,
  given: ServiceQuery,
  { min = 1, wait, signal, accept }: LookupOptions = {},
): Promise<Held[]> {
  const { peering } = node;
  const query = node.resolve(given);
  const pending = [peering?.briefWait(), peering?.network.discoveryPeers.lookUp(query)].filter(
    (each) => each !== undefined,
  );
  if (pending.length > 0) await Promise.all(pending);
  if (wait) await waitForMatches(node, query, min, wait, signal);
  return lookUpNow(node, query, accept);
}

/** Answers from the registry as it is. The query's provider must already be a key. */
export function lookUpNow(node: Node, query: ServiceQuery, accept?: LookupOptions['accept']): Held[] | Promise<Held[]> {
  node.lookups++;
  return node.registry.findInSlices(query, accept);
}

/** The services whose name, as a DNS label, is this. */
export function lookUpLabel(node: Node, label: string, accept: (held: Held) => boolean = () => true): Held[] {
  const now = node.clock.now();
  node.lookups++;
  return node.registry.index.withDnsLabel(label).filter((held) => !node.registry.whyHidden(held, now) && accept(held));
}

/** Counts matches as they come and go, so that waiting costs nothing while nothing changes. */
async function waitForMatches(
  { registry }: Node,
  query: ServiceQuery,
  min: number,
  wait: number,
  signal?: AbortSignal,
): Promise<void> {
  const matches = matcher(query);
  let count = registry.search({ ...query, limit: undefined }, ({ shown }) => shown).length;
  const recount = (before: Held | undefined, after: Held | undefined): void => {
    count += Number(Boolean(after && matches(after))) - Number(Boolean(before && matches(before)));
  };
  registry.on('change', recount);
  await until(() => count >= min, registry, 'change', wait, signal);
  registry.off('change', recount);
}
