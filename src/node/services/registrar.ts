import { EventEmitter } from 'node:events';
import pLimit from 'p-limit';
import type { Store, StoreChange, StoredRegistration } from '../../home/store.js';
import { messageOf } from '../../util/errors.js';
import { SECOND } from '../../util/duration.js';
import type { Log } from '../../util/log.js';
import { registrationKey, type Service } from '../../model/service.js';
import { inSlices, mapInSlices } from '../../util/slices.js';
import type { ServiceQuery } from '../../model/types.js';
import type { Registry } from '../../registry/registry.js';
import type { Publisher } from '../../sync/publisher.js';
import { Monitor } from './health.js';
import { Withholding } from './withholding.js';
import { planRegistration, type Plan, type PlanOptions } from './plan.js';
import { Registrations, type Registration, type Selector } from './registrations.js';
import { StartQueue } from './start-queue.js';
import { within } from '../../util/until.js';

/** How long `register` waits for first checks, so that a healthy service is advertised by the time it returns. */
const FIRST_CHECK_WAIT = SECOND;

export type ServiceState = 'advertised' | 'saved' | 'starting' | 'failing' | 'drained' | 'standby';

export interface Registered extends Plan {
  registrations: Registration[];
  descriptors: Buffer[];
}

function saving({ id, service, drained, drainedAt }: StoredRegistration, key = registrationKey(service)): StoreChange {
  return ['registrations', key, { id, service, drained, drainedAt }];
}

function deleting({ service }: Registration): StoreChange {
  return ['registrations', registrationKey(service)];
}

/** Waits briefly for the checks that have no result yet. */
async function checksOf(registrations: Registration[]): Promise<void> {
  const rounds = registrations.flatMap(({ monitor }) => (monitor?.state === 'starting' ? [monitor.round] : []));
  if (rounds.length > 0) await within(FIRST_CHECK_WAIT, Promise.all(rounds));
}

/** This node's own services: it saves them, checks their health, and has them advertised while they are fit to be. */
export class Registrar extends EventEmitter<{ change: [] }> {
  readonly #all = new Registrations();
  readonly byId: ReadonlyMap<string, Registration> = this.#all.byId;
  readonly #withholding: Withholding;
  readonly #inTurn = pLimit(1);
  /** Registrations whose new ID is not yet in the store. */
  readonly #reissued: Registration[] = [];
  #active = false;
  /** While it is set, retries do not make a service come and go at every peer. */
  #lastSaveFailed = false;
  #starting?: StartQueue;
  /** The IDs of the checked services that the run before a restart was advertising. */
  #wasAdvertised = new Set<string>();

  constructor(
    private readonly store: Store,
    private readonly registry: Registry,
    private readonly publisher: Publisher,
    private readonly log: Log,
  ) {
    super();
    this.#withholding = new Withholding(registry, publisher);
    publisher.on('reissued', (oldId, newId) => this.#reissue(oldId, newId));
  }

  load(): Promise<void> {
    return inSlices(this.store.table('registrations'), ([key, { id, service, drained, drainedAt }]) =>
      this.#all.add({ id, service, drained, drainedAt, saved: true, advertised: false }, key),
    );
  }

  /** Begins to advertise and to run checks. */
  async start(wasAdvertised: string[] = []): Promise<void> {
    this.#wasAdvertised = new Set(wasAdvertised);
    this.#active = true;
    await this.#inTurn(async () => {
      this.#starting = new StartQueue([...this.byId.values()], (registration) => this.#activate(registration));
      await this.#starting.startAll();
      this.#starting = undefined;
    });
  }

  /** During `start`, takes the services with these names ahead of the rest. */
  async startFirst(names: string[]): Promise<void> {
    await this.#starting?.startNamed(names);
  }

  async stop(): Promise<void> {
    this.#active = false;
    await this.#inTurn(() => inSlices(this.byId.values(), ({ monitor }) => monitor?.stop()));
  }

  /** Resolves once everything is saved. If that fails, nothing has changed and nothing new is left advertised. */
  async register(services: Service[], options: PlanOptions & { dryRun?: boolean }): Promise<Registered> {
    const registered = await this.#inTurn(async (): Promise<Registered> => {
      const plan = await planRegistration(this.#all, services, options, this.publisher.addresses.join('","').length);
      if (options.dryRun) return { ...plan, registrations: [], descriptors: [] };
      if (options.save && this.#mayAdvertiseFirst(plan)) return this.#advertiseAndSave(plan);
      const changes = await mapInSlices(plan.removed, deleting);
      const ids = await mapInSlices(plan.steps, ({ action, service, key, existing }) => {
        const id =
          existing?.id ??
          (this.byId.has(options.former?.id ?? '') ? undefined : options.former?.id) ??
          this.publisher.randomness.randomId();
        if (options.save && action !== 'unchanged') changes.push(saving({ ...existing, id, service }, key));
        return id;
      });
      await this.#commit(changes);
      await inSlices(plan.removed, (registration) => this.#remove(registration));
      const registrations: Registration[] = [];
      const descriptors = await mapInSlices(plan.steps, ({ action, service, key, existing }, index) => {
        const registration =
          existing ??
          this.#all.add(
            { ...options.former, id: ids[index]!, service, saved: options.save, advertised: false },
            options.save ? key : undefined,
          );
        if (action === 'updated') this.#replace(registration, service);
        registrations.push(registration);
        return this.#activate(registration) ?? this.descriptorOf(registration);
      });
      return { ...plan, registrations, descriptors };
    });
    await checksOf(registered.registrations);
    return registered;
  }

  unregister(selector: Selector): Promise<{ registrations: Registration[]; descriptors: Buffer[] }> {
    return this.#inTurn(async () => {
      const registrations = this.#all.select(selector);
      const descriptors = await mapInSlices(registrations, (registration) => this.descriptorOf(registration));
      await this.#commit(registrations.filter(({ saved }) => saved).map(deleting));
      await inSlices(registrations, (registration) => this.#remove(registration));
      return { registrations, descriptors };
    });
  }

  /** Ends a registration that was not saved. */
  release(registration: Registration): void {
    void this.#inTurn(() => {
      if (this.byId.has(registration.id) && this.#active) this.#remove(registration);
    });
  }

  /** @param change gives each service's new reason for being drained from its old one; undefined is not drained. */
  async setDrained(selector: Selector, change: (drained?: string) => string | undefined): Promise<Registration[]> {
    const changed = await this.#inTurn(async () => {
      const registrations = this.#all.select(selector);
      const now = this.registry.clock.source.wall();
      const drainOf = (each: Registration): Pick<Registration, 'drained' | 'drainedAt'> => {
        const drained = change(each.drained);
        return { drained, drainedAt: drained === undefined ? undefined : (each.drainedAt ?? now) };
      };
      await this.#commit(
        registrations.filter(({ saved }) => saved).map((each) => saving({ ...each, ...drainOf(each) })),
      );
      await inSlices(registrations, (registration) => {
        const before = registration.drained;
        Object.assign(registration, drainOf(registration));
        // It may have been stopped since its last pass: that is what a drain is for.
        if (before !== undefined && registration.drained === undefined) registration.monitor?.checkAfresh();
        this.#publish(registration, registration.drained !== undefined);
        registration.onChange?.();
      });
      return registrations;
    });
    await checksOf(changed.filter(({ drained }) => drained === undefined));
    return changed;
  }

  stateOf({ drained, advertised, monitor }: Registration): ServiceState {
    if (drained !== undefined) return 'drained';
    const fit = this.publisher.isStandingBy ? 'standby' : 'advertised';
    if (!monitor) return advertised && this.#active ? fit : 'saved';
    return monitor.state === 'passing' ? fit : monitor.state;
  }

  /** The registrations that match, advertised or not, in the order of results. */
  matching(query: ServiceQuery, accept?: (registration: Registration) => boolean): Promise<Registration[]> {
    return this.#all.matching(query, { key: this.registry.trust.self, addresses: this.publisher.addresses }, accept);
  }

  /** The advertised descriptor, or else one signed just to be shown. */
  descriptorOf({ id, service }: Registration): Buffer {
    const { registry, publisher } = this;
    return registry.holding(registry.trust.self).services.get(id)?.bytes ?? publisher.describe(id, service).bytes;
  }

  /** One new service, of which a withdrawal undoes all: it runs no check and takes no call. */
  #mayAdvertiseFirst({ steps, removed }: Plan): boolean {
    if (!this.#active || this.#lastSaveFailed || steps.length !== 1 || removed.length > 0) return false;
    const { action, service } = steps[0]!;
    return action === 'added' && !service.check && !service.expose;
  }

  /** Peers check the record while the disk syncs. */
  async #advertiseAndSave(plan: Plan): Promise<Registered> {
    const { service, key } = plan.steps[0]!;
    const id = this.publisher.randomness.randomId();
    const registration = this.#all.add({ id, service, saved: true, advertised: false }, key);
    const descriptor = this.#activate(registration)!;
    try {
      await this.#commit([saving(registration, key)]);
    } catch (error) {
      this.#remove(registration);
      throw error;
    }
    return { ...plan, registrations: [registration], descriptors: [descriptor] };
  }

  async #commit(changes: StoreChange[]): Promise<void> {
    if (changes.length === 0) return;
    try {
      await this.store.commit([...changes, ['clock', 'latest', this.registry.clock.now()]]);
      this.#lastSaveFailed = false;
    } catch (error) {
      this.#lastSaveFailed = true;
      throw error;
    }
  }

  #replace(registration: Registration, service: Service): void {
    if (service.check) registration.monitor?.setChecks(service.check);
    else {
      registration.monitor?.stop();
      registration.monitor = undefined;
    }
    this.#all.replace(registration, service);
    this.emit('change');
  }

  #remove(registration: Registration): void {
    const { id, service, monitor } = registration;
    monitor?.stop();
    this.#all.remove(registration);
    this.emit('change');
    registration.onChange?.();
    this.#withholding.end(registration);
    // Even if it is not advertised now: a short-lived command may have delivered it.
    this.publisher.withdraw(id, service.ttl, 'unregistered');
  }

  #activate(registration: Registration): Buffer | undefined {
    const { check } = registration.service;
    if (check && this.#active) {
      registration.monitor ??= new Monitor(
        check,
        () => this.#healthChanged(registration),
        (detail) => this.log('warn', 'cannot run a check', { detail }),
        this.#wasAdvertised.delete(registration.id),
      );
    }
    return this.#publish(registration);
  }

  #healthChanged(registration: Registration): void {
    const { state, lastFailure } = registration.monitor!;
    const service = registration.service.name;
    if (state === 'failing') this.log('warn', 'check failing', { service, detail: lastFailure?.detail });
    if (state === 'passing') this.log('info', 'check passing', { service });
    this.#publish(registration);
  }

  /**
   * Advertises or withdraws, as the registration now calls for.
   * @param mayBeShown for one that peers may show though this run has not advertised it, as after a restart.
   */
  #publish(registration: Registration, mayBeShown = false): Buffer | undefined {
    const { id, service, drained, monitor, advertised } = registration;
    // With no node running it is not advertised, but a short-lived command may have delivered it.
    if (!this.#active && drained !== undefined) this.publisher.withdraw(id, service.ttl, 'drained');
    if (!this.#active) return undefined;
    registration.advertised = drained === undefined && (!monitor || monitor.state === 'passing');
    // Before the withdrawal, so that whoever hears of that has the reason already.
    this.#withholding.update(registration);
    if (registration.advertised) return this.publisher.offer(id, service);
    if (advertised || mayBeShown)
      this.publisher.withdraw(id, service.ttl, drained === undefined ? 'failing-check' : 'drained');
    return undefined;
  }

  #reissue(oldId: string, id: string): void {
    const registration = this.byId.get(oldId);
    if (!registration) return;
    this.#all.changeId(registration, id);
    registration.onChange?.();
    if (registration.saved && this.#reissued.push(registration) === 1) void this.#inTurn(() => this.#saveReissued());
  }

  async #saveReissued(): Promise<void> {
    const changes = this.#reissued
      .splice(0)
      .filter(({ id }) => this.byId.has(id))
      .map((registration) => saving(registration));
    await this.#commit(changes).catch((error: unknown) =>
      this.log('error', 'cannot save state', { error: messageOf(error) }),
    );
  }
}
