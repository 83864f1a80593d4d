import type { Searchable } from '../../model/filters.js';
import { compareServices, matcher } from '../../model/query.js';
import { noUsage, shift, usageOfService, type Usage } from '../../model/quota.js';
import { registrationKey, signedSize, type Service } from '../../model/service.js';
import type { ServiceQuery } from '../../model/types.js';
import { LeylineError } from '../../util/errors.js';
import { nearMiss } from '../../util/near-miss.js';
import { inSlices } from '../../util/slices.js';
import { sortInSlices } from '../../util/sorted.js';
import { quote } from '../../util/text.js';
import type { Monitor } from './health.js';
import { locate } from './locate.js';

/** One of this node's own services. */
export interface Registration {
  id: string;
  service: Service;
  drained?: string;
  drainedAt?: number;
  /** False for one that lasts only while its command or this process runs. */
  saved: boolean;
  advertised: boolean;
  monitor?: Monitor;
  /** Tells the command that holds it, if it is not saved, that its ID or drain has changed or that it has been removed. */
  onChange?: () => void;
}

export interface Selector {
  /** A name or an ID. */
  service: string;
  instance?: string;
  /** Selects only what was registered on the app socket. */
  byApp?: boolean;
}

export function usageOf(service: Service): Usage {
  return usageOfService(service, signedSize(service));
}

export function operatorsOwn({ name }: Service): LeylineError {
  return new LeylineError('refused', `${quote(name)} is the operator's own, and cannot be changed on the app socket`);
}

/** This node's own services, and the ways to find them. */
export class Registrations {
  readonly byId = new Map<string, Registration>();
  /** Saved ones only. */
  readonly byKey = new Map<string, Registration>();
  #usage?: Usage;

  /**
   * Without the node's addresses, which every descriptor also holds. It is added up when first needed, which spares
   * every start the work. Nothing may be added, replaced or removed until it resolves.
   */
  async usage(): Promise<Usage> {
    if (this.#usage) return this.#usage;
    const usage = noUsage();
    await inSlices([...this.byId.values()], ({ service }) => shift(usage, usageOf(service)));
    this.#usage = usage;
    return usage;
  }

  /** @param key its `registrationKey`, if it is saved. */
  add(registration: Registration, key: string | undefined): Registration {
    this.byId.set(registration.id, registration);
    if (key !== undefined) this.byKey.set(key, registration);
    this.#count(registration.service);
    return registration;
  }

  replace(registration: Registration, service: Service): void {
    this.#count(service, registration.service);
    registration.service = service;
  }

  remove({ id, service, saved }: Registration): void {
    this.byId.delete(id);
    if (saved) this.byKey.delete(registrationKey(service));
    this.#count(undefined, service);
  }

  changeId(registration: Registration, id: string): void {
    this.byId.delete(registration.id);
    this.byId.set(id, Object.assign(registration, { id }));
  }

  /** A name alone means every instance of it. */
  select({ service, instance, byApp }: Selector): Registration[] {
    const exact = this.byId.get(service.toLowerCase());
    const isMeant = (each: Service): boolean => each.name === service && (!instance || each.instance === instance);
    const found = exact ? [exact] : [...this.byId.values()].filter((each) => isMeant(each.service));
    const allowed = found.filter((each) => !byApp || each.service.byApp);
    if (allowed.length > 0) return allowed;
    if (found[0]) throw operatorsOwn(found[0].service);
    const which = instance ? ` with instance ${quote(instance)}` : '';
    const names = [...this.byId.values()].map((each) => each.service.name);
    const meant = nearMiss(service, names);
    throw new LeylineError(
      'not-found',
      `no service named ${quote(service)}${which} is registered here`,
      meant
        ? `Did you mean ${quote(meant)}?`
        : "A service is changed on its own node. List this one's with: leyline discover --local",
    );
  }

  /** Those that match as the node would sign them, in the order of results. */
  async matching(
    query: ServiceQuery,
    { key: providerPubkey, addresses }: { key: string; addresses: string[] },
    accept: (registration: Registration) => boolean = () => true,
  ): Promise<Registration[]> {
    const matches = matcher(query);
    const found: (Searchable & { registration: Registration })[] = [];
    await inSlices(this.byId.values(), (registration) => {
      if (!accept(registration)) return;
      const { name, tags, description, expose } = registration.service;
      const { metadata } = locate(registration.service, addresses, providerPubkey);
      const exposed = expose !== undefined;
      const candidate = {
        id: registration.id,
        providerPubkey,
        name,
        tags,
        description,
        metadata,
        exposed,
        registration,
      };
      if (matches(candidate)) found.push(candidate);
    });
    const ordered = await sortInSlices(found, compareServices);
    return ordered.slice(0, query.limit).map(({ registration }) => registration);
  }

  #count(added?: Service, removed?: Service): void {
    if (this.#usage) shift(this.#usage, added && usageOf(added), removed && usageOf(removed));
  }
}
