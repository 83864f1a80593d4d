import * as v from 'valibot';
import { LIMITS } from '../model/limits.js';
import { Flag, fields, isObject, list, read, text, words, type Source } from '../model/schema.js';
import { readService, type Service } from '../model/service.js';
import { networkFields } from '../model/settings.js';
import { mapInSlices } from '../model/slices.js';
import { quote } from '../model/text.js';
import { firstOutOfScope } from '../node/membership.js';
import type { Acknowledgements } from '../node/peering.js';
import type { ServiceState } from '../node/registrar.js';
import type { Registration, Step } from '../node/registration-plan.js';
import { deliver } from '../node/short-lived.js';
import { flagOf, operation, type Context, type Operation } from './operation.js';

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
  /** The first that a fleet of this node's will not show, and why. */
  outOfScope?: string;
  delivery: Delivery;
}

const register: Operation<Partial<Record<keyof v.InferOutput<typeof RegisterSchema>, unknown>>, RegisterResult> = {
  needs: 'sign',
  async prepare(args, items) {
    const { origin, prune, dryRun, peers, copiedIds } = read(RegisterSchema, args, flagOf);
    const services = await readServices(items, origin);
    return async (context) => {
      const { registrar, trust, isServing } = context.node;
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
        outOfScope: firstOutOfScope(trust, steps),
        delivery: dryRun ? undefined : await announce(context, peers, [...registrations, ...removed]),
      };
    };
  },
};

const drain = (change: (given?: string, before?: string) => string | undefined) =>
  operation('write', fields({ ...selector, reason: v.optional(text(LIMITS.name)) }), async ({ node }, args) => ({
    items: await node.registrar.setDrained(args, (before) => change(args.reason, before)),
    delivery: await node.peering?.acknowledgements(),
  }));

export const serviceOperations = {
  register,

  unregister: operation('write', fields({ ...selector, peers: networkFields.peers }), async (context, args) => {
    const { registrations, descriptors } = await context.node.registrar.unregister(args);
    return { items: descriptors, delivery: await announce(context, args.peers, registrations) };
  }),

  drain: drain((given, before) => given ?? before ?? ''),
  undrain: drain(() => undefined),
};
