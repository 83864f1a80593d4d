import { HOUR, SECOND } from '../../util/duration.js';
import { invalid } from '../../util/errors.js';
import { LIMITS } from '../../model/limits.js';
import { QUOTA, overrun, shift, type Usage } from '../../model/quota.js';
import { registrationKey, type Service } from '../../model/service.js';
import { inSlices } from '../../util/slices.js';
import { dnsLabel, quote } from '../../util/text.js';
import { operatorsOwn, usageOf, type Registration, type Registrations } from './registrations.js';

export interface Step {
  action: 'added' | 'updated' | 'unchanged';
  service: Service;
  /** Its `registrationKey`. */
  key: string;
  existing?: Registration;
}

export interface Plan {
  steps: Step[];
  removed: Registration[];
}

export interface PlanOptions {
  /** Also removes the saved services that are not listed, other than those of apps. */
  prune?: boolean;
  /** False for services that are not to be saved. Each is then new, whatever its name. */
  save: boolean;
  /** For one service that is not saved: what it had before the node restarted. */
  former?: Partial<Pick<Registration, 'id' | 'drained' | 'drainedAt'>>;
  /** For services copied from descriptors, the IDs they had: one of this node's own is updated, not registered twice. */
  copiedIds?: (string | null)[];
  /** For services that come by the app socket. */
  byApp?: boolean;
}

export function describeService({ name, instance }: Service): string {
  return instance ? `${quote(name)} (instance ${quote(instance)})` : quote(name);
}

const inMiB = (bytes: number): string => `${bytes / 2 ** 20} MiB`;

const REFUSALS: Record<keyof Usage, (usage: Usage) => Error> = {
  services: ({ services }) => invalid(`that would make ${services} services; one provider may have ${QUOTA.services}`),
  bytes: () => invalid(`that would pass the limit of ${inMiB(QUOTA.bytes)} of services for one provider`),
  memory: () =>
    invalid(
      `that would pass the limit of ${inMiB(QUOTA.memory)} of memory that one provider's services may take on each node`,
      'Register fewer services, or give them fewer tags and metadata entries.',
    ),
  renewals: ({ services, renewals }) =>
    invalid(
      `that would need ${Math.ceil((renewals * SECOND) / HOUR)} renewals a second (services divided by their TTL); the limit for one provider is ${LIMITS.providerRenewals}`,
      `Give ${services} services a TTL of at least ${Math.floor(services / LIMITS.providerRenewals) + 1}s.`,
    ),
};

/** A descriptor leaves these out, so one that is copied back keeps what its registration had. */
function withUnadvertised(copy: Service, original: Service): Service {
  const { expose, allow } = copy.expose ? copy : original;
  return { ...copy, instance: original.instance, check: original.check, expose, allow };
}

/** An app may not use a name of the operator's, even as another instance, which would take a share of its traffic. */
async function asApps(present: Registrations, services: Service[]): Promise<Service[]> {
  const wanted = new Set(services.map(({ name }) => dnsLabel(name)));
  await inSlices(present.byId.values(), ({ service }) => {
    if (!service.byApp && wanted.has(dnsLabel(service.name))) throw operatorsOwn(service);
  });
  return services.map((service) => ({ ...service, byApp: true }));
}

/** Works out what registering these services would change, and refuses the lot if it would pass a limit. */
export async function planRegistration(
  present: Registrations,
  services: Service[],
  options: PlanOptions,
  addressBytes: number,
): Promise<Plan> {
  const plan: Plan = { steps: [], removed: [] };
  const listed = new Set<string>();
  const before = await present.usage();
  const usage = { ...before };

  await inSlices(options.byApp ? await asApps(present, services) : services, (given, index) => {
    const original = present.byId.get(options.copiedIds?.[index] ?? '');
    const isCopy = original?.saved && original.service.name === given.name;
    const service = isCopy ? withUnadvertised(given, original.service) : given;
    const key = registrationKey(service);
    if (options.save && listed.has(key))
      throw invalid(`${describeService(service)} is listed twice`, 'Give each a different instance.');
    listed.add(key);
    const existing = options.save ? present.byKey.get(key) : undefined;
    const same = existing && JSON.stringify(existing.service) === JSON.stringify(service);
    const change = existing ? 'updated' : 'added';
    plan.steps.push({ action: same ? 'unchanged' : change, service, key, existing });
    shift(usage, usageOf(service), existing && usageOf(existing.service));
  });
  await inSlices(options.prune ? present.byKey : [], ([key, registration]) => {
    if (listed.has(key) || registration.service.byApp) return;
    plan.removed.push(registration);
    shift(usage, undefined, usageOf(registration.service));
  });

  const signed = (each: Usage): Usage => ({ ...each, bytes: each.bytes + each.services * addressBytes });
  const passed = overrun(signed(before), signed(usage));
  if (passed) throw REFUSALS[passed](usage);
  return plan;
}
