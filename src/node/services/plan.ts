import { invalid } from '../../util/errors.js';
import { LIMITS } from '../../model/limits.js';
import { registrationKey, signedSize, type Service } from '../../model/service.js';
import { inSlices } from '../../util/slices.js';
import { quote } from '../../util/text.js';
import type { Monitor } from './health.js';

/** One of this node's own services. */
export interface Registration {
  id: string;
  service: Service;
  drained?: string;
  /** False for one that lasts only while its command or this process runs. */
  saved: boolean;
  advertised: boolean;
  monitor?: Monitor;
}

export interface Step {
  action: 'added' | 'updated' | 'unchanged';
  service: Service;
  existing?: Registration;
}

export interface Plan {
  steps: Step[];
  removed: Registration[];
}

export interface Registrations {
  byId: ReadonlyMap<string, Registration>;
  /** Saved ones only. */
  byKey: ReadonlyMap<string, Registration>;
  bytes: number;
}

export interface PlanOptions {
  /** Also removes the saved services that are not listed. */
  prune?: boolean;
  /** False for services that are not to be saved. Each is then new, whatever its name. */
  save: boolean;
  /** For services copied from descriptors, the IDs they had: one of this node's own is updated, not registered twice. */
  copiedIds?: (string | null)[];
}

function describeService({ name, instance }: Service): string {
  return instance ? `${quote(name)} (instance ${quote(instance)})` : quote(name);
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
  let [count, bytes] = [present.byId.size, present.bytes];

  await inSlices(services, (given, index) => {
    const original = present.byId.get(options.copiedIds?.[index] ?? '');
    const { instance, check } = original?.service ?? given;
    const service = original?.saved && original.service.name === given.name ? { ...given, instance, check } : given;
    const key = registrationKey(service);
    if (options.save && listed.has(key))
      throw invalid(`${describeService(service)} is listed twice`, 'Give each a different instance.');
    listed.add(key);
    const existing = options.save ? present.byKey.get(key) : undefined;
    const same = existing && JSON.stringify(existing.service) === JSON.stringify(service);
    plan.steps.push({ action: same ? 'unchanged' : existing ? 'updated' : 'added', service, existing });
    bytes += signedSize(service) - (existing ? signedSize(existing.service) : 0);
    if (!existing) count++;
  });
  await inSlices(options.prune ? present.byKey : [], ([key, registration]) => {
    if (listed.has(key)) return;
    plan.removed.push(registration);
    bytes -= signedSize(registration.service);
    count--;
  });

  if (count > LIMITS.providerServices)
    throw invalid(`that would make ${count} services; one provider may have ${LIMITS.providerServices}`);
  if (bytes + count * addressBytes > LIMITS.providerBytes)
    throw invalid(`that would pass the limit of ${LIMITS.providerBytes / 2 ** 20} MiB of services for one provider`);
  return plan;
}
