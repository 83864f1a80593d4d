import * as v from 'valibot';
import { targetOf } from '../formats/prometheus-targets.js';
import { LIMITS } from '../model/limits.js';
import { QuerySchema } from '../model/query.js';
import { Count, Flag, duration, fields, list, text, words } from '../model/schema.js';
import type { Service } from '../model/service.js';
import { mapInSlices } from '../model/slices.js';
import { printable } from '../model/text.js';
import { caveats } from '../node/caveats.js';
import { whyNothing } from '../node/empty-answer.js';
import { explain, type Hidden } from '../node/explain.js';
import { lookUp } from '../node/lookup.js';
import { ownScopeTest } from '../node/membership.js';
import type { Node } from '../node/node.js';
import type { Held } from '../registry/holding.js';
import { operation, type Context } from './operation.js';

const MOST_COMPLETIONS = 200;

export function prometheusTargets(found: Held[]): Promise<Buffer[]> {
  const encoded = mapInSlices(found, (held) => {
    const target = targetOf(held);
    return target && Buffer.from(JSON.stringify(target));
  });
  return encoded.then((targets) => targets.filter((target) => target !== undefined));
}

function labelsOf({ trust }: Node, keys: Iterable<string>): Record<string, string | undefined> {
  return Object.fromEntries([...new Set(keys)].map((key) => [key, trust.labelOf(key)]));
}

export const DiscoverSchema = fields({
  query: QuerySchema,
  min: v.optional(Count),
  wait: v.optional(duration(0)),
  explain: v.optional(Flag),
  prometheus: v.optional(Flag),
});

export interface DiscoverResult {
  /** Descriptors, or Prometheus targets. */
  items: Buffer[];
  /** How many services matched, up to the larger of the limit and `min`. */
  matched: number;
  labels: Record<string, string | undefined>;
  hidden?: Hidden[];
  notes: string[];
}

export async function discover(
  { node, signal }: Context,
  args: v.InferOutput<typeof DiscoverSchema>,
): Promise<DiscoverResult> {
  const { query, min, wait } = args;
  const matches = await lookUp(
    node,
    { ...query, limit: query.limit === undefined ? undefined : Math.max(query.limit, min ?? 1) },
    { min, wait, signal },
  );
  signal?.throwIfAborted();
  const found = matches.slice(0, query.limit);
  const providers = new Set<string>();
  const descriptors = await mapInSlices(found, ({ bytes, providerPubkey }) => {
    providers.add(providerPubkey);
    return bytes;
  });
  const items = args.prometheus ? await prometheusTargets(found) : descriptors;
  const hidden = args.explain ? await explain(node, query, true) : undefined;
  const notes = matches.length === 0 ? await whyNothing(node, query, !hidden) : [];
  notes.push(...caveats(node, query, matches.length, hidden));
  if (items.length < found.length)
    notes.push(`Left out for want of a host and port in metadata.url: ${found.length - items.length}.`);
  if (!wait && node.peering?.isBehind)
    notes.push('This node is still catching up with a peer, so the answer may be incomplete.');
  if (matches.length < (min ?? 0) && !hidden && !notes.join().includes('--explain'))
    notes.push(
      `Add --explain${node.isServing || !node.peering ? '' : ', best where a node is running,'} to see what is hidden.`,
    );
  return {
    items,
    matched: matches.length,
    labels: labelsOf(node, [...providers, ...(hidden ?? []).map(({ providerPubkey }) => providerPubkey)]),
    hidden,
    notes,
  };
}

export const lookupOperations = {
  discover: operation('node', DiscoverSchema, discover),

  local: operation('read', fields({ query: QuerySchema }), async ({ node }, { query }) => {
    const { registrar } = node;
    const registrations = await registrar.matching(node.resolve(query));
    const scopeFaultOf = ownScopeTest(node.trust);
    return {
      items: await mapInSlices(registrations, (registration) => registrar.descriptorOf(registration)),
      states: await mapInSlices(registrations, (each) => ({
        state: registrar.stateOf(each),
        instance: each.service.instance,
        reason: each.drained,
        lastFailure: each.monitor?.lastFailure,
        outOfScope: scopeFaultOf(each.service.tags),
      })),
    };
  }),

  labels: operation('read', fields({ keys: list(words(64), LIMITS.offers) }), ({ node }, { keys }) => ({
    labels: labelsOf(node, keys),
  })),

  complete: operation(
    'read',
    fields({ kind: v.picklist(['name', 'service', 'tag', 'key', 'invite']), prefix: text(LIMITS.name) }),
    ({ node }, { kind, prefix }) => {
      const { registry, registrar, trust, issuer } = node;
      const own = (): Service[] => [...registrar.byId.values()].map(({ service }) => service);
      const sources = {
        service: () => own().map(({ name }) => name),
        name: () =>
          (node.isServing
            ? registry.find({ name: prefix, limit: 10 * MOST_COMPLETIONS }, ({ name }) => name.startsWith(prefix))
            : own()
          ).map(({ name }) => name),
        tag: () => (node.isServing ? registry.index.tags() : own().flatMap(({ tags }) => tags)),
        key: () => [
          ...trust.entries.map(({ label, publicKey }) => label ?? publicKey),
          ...issuer.members().map(({ name }) => name),
          ...registry.absences.keys.keys(),
        ],
        invite: () => issuer.invites().map(({ id }) => id),
      };
      const words = new Set<string>();
      for (const word of sources[kind]())
        if (words.size < MOST_COMPLETIONS && word.startsWith(prefix) && printable(word) === word) words.add(word);
      return { words: [...words].sort() };
    },
  ),
};
