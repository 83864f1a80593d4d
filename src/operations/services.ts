import * as v from 'valibot';
import { LIMITS } from '../model/limits.js';
import { Flag, fields, isObject, list, read, text, words, type Source } from '../util/schema.js';
import { readService, type Service, type ServiceContent } from '../model/service.js';
import { networkFields } from '../model/settings.js';
import { isHostOnlyUrl } from '../util/address.js';
import { mapInSlices } from '../util/slices.js';
import { quote } from '../util/text.js';
import { firstOutOfScope } from '../node/fleet/membership.js';
import type { Delivery } from '../node/delivery.js';
import { locate } from '../node/services/locate.js';
import type { Node } from '../node/node.js';
import type { Registrar, ServiceState } from '../node/services/registrar.js';
import type { Step } from '../node/services/plan.js';
import type { Registration } from '../node/services/registrations.js';
import { flagOf, operation, type Operation } from './operation.js';
import { firstUntrustedCaller, prepareExposed } from '../node/calls/prepare.js';

const selector = { service: words(LIMITS.name), instance: v.optional(words(LIMITS.name)) };

function announce(node: Node, peers: string[] | undefined, changed: Registration[]): Promise<Delivery | undefined> {
  return peers?.length ? node.deliver(peers, changed) : node.acknowledgements();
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

/** A service that is registered but not advertised, with the reason. */
export interface Waiting {
  name: string;
  state: ServiceState;
  detail?: string;
}

/** Only the first few. */
function waitingAmong(registrar: Registrar, registrations: Registration[]): Waiting[] {
  return registrations
    .filter((each) => !['advertised', 'saved'].includes(registrar.stateOf(each)))
    .slice(0, 10)
    .map((each) => ({
      name: each.service.name,
      state: registrar.stateOf(each),
      detail: each.monitor?.lastFailure?.detail,
    }));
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
  /** Under `dryRun`: each service as it would be signed. */
  changes?: ({ action: string; instance?: string } & ServiceContent)[];
  /** Under `dryRun`: who may call the first service, with names turned into keys. */
  allow?: string[];
  waiting: Waiting[];
  /** The first that a fleet of this node's will not show, and why. */
  outOfScope?: string;
  /** The first URL that other hosts cannot use, of a service that they cannot call with `connect` either. */
  hostOnly?: string;
  /** The first key in an `allow` that the node does not trust. */
  untrustedCaller?: string;
  /** Absent if no node is running and no peer was given. */
  delivery?: Delivery;
}

function asSigned({ home }: Node, service: Service): ServiceContent & { instance?: string } {
  const { name, instance, tags, description, ttl } = service;
  const { metadata } = locate(service, home.publisher.addresses, home.trust.self);
  return { name, instance, tags, description, ttl, metadata };
}

async function firstHostOnlyUrl(services: Service[]): Promise<string | undefined> {
  const areHostOnly = await mapInSlices(services, ({ metadata, expose }) => !expose && isHostOnlyUrl(metadata.url));
  return services[areHostOnly.indexOf(true)]?.metadata.url;
}

type RegisterOptions = v.InferOutput<typeof RegisterSchema>;

/** A service that is not saved lasts until it is unregistered or the node stops, and is new whatever its name. */
type RegisterArgs = RegisterOptions & { services: Service[]; save: boolean };

const register: Operation<'sign', RegisterArgs, RegisterResult, Partial<Record<keyof RegisterOptions, unknown>>> = {
  needs: 'sign',
  async check(args, items) {
    const options = read(RegisterSchema, args, flagOf);
    return { ...options, services: await readServices(items, options.origin), save: true };
  },
  async run(node, { services: given, peers, ...options }, { byApp }) {
    const { registrar, trust } = node.home;
    const services = await prepareExposed(given, trust, options.dryRun);
    const { steps, removed, registrations, descriptors } = await registrar.register(services, { ...options, byApp });
    const counts = { added: 0, updated: 0, unchanged: 0, removed: removed.length };
    for (const { action } of steps) counts[action]++;
    const changes = options.dryRun
      ? [...steps, ...removed.map(({ service }) => ({ action: 'removed', service }))]
      : undefined;
    return {
      items: descriptors,
      counts,
      changes:
        changes && (await mapInSlices(changes, ({ action, service }) => ({ action, ...asSigned(node, service) }))),
      allow: options.dryRun ? services[0]?.allow : undefined,
      waiting: waitingAmong(registrar, registrations),
      outOfScope: firstOutOfScope(trust, steps),
      hostOnly: await firstHostOnlyUrl(services),
      untrustedCaller: firstUntrustedCaller(steps, trust),
      delivery: options.dryRun ? undefined : await announce(node, peers, [...registrations, ...removed]),
    };
  },
};

const drain = (change: (given?: string, before?: string) => string | undefined) =>
  operation('write', fields({ ...selector, reason: v.optional(text(LIMITS.name)) }), async (node, args, { byApp }) => {
    const { registrar } = node.home;
    const changed = await registrar.setDrained({ ...args, byApp }, (before) => change(args.reason, before));
    return {
      items: await mapInSlices(changed, (each) => registrar.descriptorOf(each)),
      waiting: waitingAmong(registrar, changed),
      delivery: await node.acknowledgements(),
    };
  });

export const serviceOperations = {
  register,

  unregister: operation('write', fields({ ...selector, peers: networkFields.peers }), async (node, args, { byApp }) => {
    const { registrations, descriptors } = await node.home.registrar.unregister({ ...args, byApp });
    return { items: descriptors, delivery: await announce(node, args.peers, registrations) };
  }),

  drain: drain((given, before) => given ?? before ?? ''),
  undrain: drain(() => undefined),
};
