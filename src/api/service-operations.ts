import * as v from 'valibot';
import { targetOf } from '../formats/prometheus-targets.js';
import { LIMITS } from '../model/limits.js';
import { QuerySchema } from '../model/query.js';
import { Count, Flag, duration, fields, isObject, list, read, text, words, type Source } from '../model/schema.js';
import { readService, type Service } from '../model/service.js';
import { networkFields } from '../model/settings.js';
import { mapInSlices } from '../model/slices.js';
import { printable, quote } from '../model/text.js';
import { explain, whyNothing, type Hidden } from '../node/explain.js';
import { lookUp } from '../node/lookup.js';
import type { Node } from '../node/node.js';
import type { Acknowledgements } from '../node/peering.js';
import type { ServiceState } from '../node/registrar.js';
import type { Registration, Step } from '../node/registration-plan.js';
import { deliver } from '../node/short-lived.js';
import type { Held } from '../registry/holding.js';
import { flagOf, operation, type Context, type Operation } from './operation.js';

const MOST_COMPLETIONS = 200;

const selector = { service: words(LIMITS.name), instance: v.optional(words(LIMITS.name)) };

/** What became of a change beyond this node. Absent if no node is running and no peer was given. */
export type Delivery = (Acknowledgements & { heldBack?: string[] }) | undefined;

async function announce(
  { node }: Context,
  peers: string[] | undefined,
  registrations: Registration[],
): Promise<Delivery> {
  return peers?.length ? deliver(node, peers, registrations) : node.peering?.acknowledgements();
}

/** Checks services from a file or a request. A fault is named by its place in `origin`, or by its flag without one. */
export function readServices(items: unknown[], origin: string | undefined): Promise<Service[]> {
  return mapInSlices(items, (item, index) => {
    const place: Source = (path) => {
      if (origin === undefined) return path ? flagOf(path) : 'the service';
      const name = isObject(item) && typeof item.name === 'string' ? ` (${quote(item.name)})` : '';
      return [origin, items.length > 1 || !path ? `service ${index + 1}${name}` : '', path].filter(Boolean).join(': ');
    };
    return readService(item, place);
  });
}

const RegisterSchema = fields({
  origin: v.optional(text(4096)),
  prune: v.optional(Flag),
  dryRun: v.optional(Flag),
  peers: networkFields.peers,
  copiedIds: v.optional(list(v.nullable(v.string()), LIMITS.providerServices)),
});

export interface RegisterResult {
  /** Descriptors, in the order given. */
  items: Buffer[];
  counts: Record<Step['action'] | 'removed', number>;
  /** Under `dryRun`. */
  changes?: { action: string; name: string; instance?: string }[];
  /** Registered but not advertised, with the reason. Only the first few. */
  waiting: { name: string; state: ServiceState; detail?: string }[];
  delivery: Delivery;
}

const register: Operation<Partial<Record<keyof v.InferOutput<typeof RegisterSchema>, unknown>>, RegisterResult> = {
  needs: 'sign',
  async prepare(args, items) {
    const { origin, prune, dryRun, peers, copiedIds } = read(RegisterSchema, args, flagOf);
    const services = await readServices(items, origin);
    return async (context) => {
      const { registrar, isServing } = context.node;
      const { steps, removed, registrations, descriptors } = await registrar.register(services, {
        save: true,
        prune,
        dryRun,
        copiedIds,
      });
      const counts = { added: 0, updated: 0, unchanged: 0, removed: removed.length };
      for (const { action } of steps) counts[action]++;
      const changes = dryRun
        ? [...steps, ...removed.map(({ service }) => ({ action: 'removed', service }))]
        : undefined;
      const waiting = isServing ? registrations.filter(({ advertised }) => !advertised).slice(0, 10) : [];
      return {
        items: descriptors,
        counts,
        changes: changes?.map(({ action, service }) => ({ action, name: service.name, instance: service.instance })),
        waiting: waiting.map((each) => ({
          name: each.service.name,
          state: registrar.stateOf(each),
          detail: each.monitor?.lastFailure?.detail,
        })),
        delivery: dryRun ? undefined : await announce(context, peers, [...registrations, ...removed]),
      };
    };
  },
};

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
  const descriptors = await mapInSlices(found, ({ bytes, providerPubkey }) => (providers.add(providerPubkey), bytes));
  const items = args.prometheus ? await prometheusTargets(found) : descriptors;
  const hidden = args.explain ? await explain(node, query, true) : undefined;
  const notes = matches.length === 0 ? await whyNothing(node, query, !hidden) : [];
  if (items.length < found.length)
    notes.push(`Left out for want of a host and port in metadata.url: ${found.length - items.length}.`);
  if (!wait && node.peering?.isBehind)
    notes.push('This node is still catching up with a peer, so the answer may be incomplete.');
  return {
    items,
    matched: matches.length,
    labels: labelsOf(node, [...providers, ...(hidden ?? []).map(({ providerPubkey }) => providerPubkey)]),
    hidden,
    notes,
  };
}

const drain = (drained: (reason?: string) => string | undefined) =>
  operation('write', fields({ ...selector, reason: v.optional(text(LIMITS.name)) }), async ({ node }, args) => ({
    items: await node.registrar.setDrained(args, drained(args.reason)),
    delivery: await node.peering?.acknowledgements(),
  }));

export const serviceOperations = {
  register,

  unregister: operation('write', fields({ ...selector, peers: networkFields.peers }), async (context, args) => {
    const { registrations, descriptors } = await context.node.registrar.unregister(args);
    return { items: descriptors, delivery: await announce(context, args.peers, registrations) };
  }),

  drain: drain((reason) => reason ?? ''),
  undrain: drain(() => undefined),

  discover: operation('node', DiscoverSchema, discover),

  local: operation('read', fields({ query: QuerySchema }), async ({ node }, { query }) => {
    const { registrar } = node;
    const registrations = await registrar.matching(node.resolve(query));
    return {
      items: await mapInSlices(registrations, (registration) => registrar.descriptorOf(registration)),
      states: await mapInSlices(registrations, (each) => ({
        state: registrar.stateOf(each),
        instance: each.service.instance,
        reason: each.drained,
        lastFailure: each.monitor?.lastFailure,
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
