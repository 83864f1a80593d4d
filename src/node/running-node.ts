import { NODE_NOTE_ID, nodeNote, type NodeFacts } from '../model/node-note.js';
import type { ServiceQuery } from '../model/types.js';
import type { Network } from '../net/network.js';
import { withoutFalseEmpty, type WatchOptions } from './watch.js';
import { Watchers, type Change } from '../registry/watchers.js';
import { MINUTE, SECOND } from '../util/duration.js';
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../util/until.js';
import type { Certainty } from './certainty.js';
import { bringUp, pendingRestart } from './services/resume.js';
import { Startup } from './startup.js';
import { handOver, type Delivery } from './delivery.js';
import { whyPutOut } from './fleet/membership.js';
import { Home, type HomeOptions } from './home.js';
import { rememberPeers } from './memory.js';
import type { Gap, Node, Peers, Source } from './node.js';
import { Peering, type Acknowledgements } from './peering.js';
import type { Registration } from './services/registrations.js';
import { Caller } from './calls/caller.js';
import { Provider } from './calls/provider.js';

/** Peers are stored this long after a link comes or goes, and otherwise seldom. */
const REMEMBER = { after: SECOND, every: MINUTE };
/** A node with much to fetch or check answers before it has done so. */
const START_WAIT = 1.5 * SECOND;
/** After peers have acknowledged a restart, time for the word to reach theirs before the routes are withdrawn. */
const RESTART_LINGER = 100;

/** A node that serves: it listens, advertises its home's services, and keeps a copy of those that it trusts. */
export class RunningNode implements Node, Source {
  readonly watchers: Watchers;
  readonly provider: Provider;
  readonly caller: Caller;
  readonly startup: Startup;
  readonly #stopping = new AbortController();
  /** Leases from before a restart that have yet to come back, or to be given up. */
  #awaitedLeases: string[];
  readonly #since = Date.now();
  readonly #remembering = setInterval(() => this.#remember(), REMEMBER.every);
  #rememberingSoon?: NodeJS.Timeout;
  #isPutOut: boolean;

  private constructor(
    readonly home: Home,
    readonly peering: Peering,
  ) {
    const { registry, registrar, publisher, store, settings } = home;
    const restart = pendingRestart(home);
    if (store.table('restart').has('last')) store.note(['restart', 'last']);
    const stopping = this.#stopping.signal;
    this.#isPutOut = whyPutOut(home.trust) !== undefined;
    home.trust.on('change', () => (this.#isPutOut = whyPutOut(home.trust) !== undefined));
    this.watchers = new Watchers(registry);
    home.history.record(() => !this.startup?.isOver);
    this.provider = new Provider(registrar, home.trust, home.log);
    this.caller = new Caller(this, this.provider);
    this.provider.answerOn(peering.network.tunnels);
    peering.replica.start(this.addresses, restart !== undefined);
    this.#tell(restart && { resuming: true });
    peering.replica.on('linked', () => this.#rememberSoon()).on('unlinked', () => this.#rememberSoon());
    peering.network.mesh.on('dialled', () => this.#rememberSoon());
    peering.dialKnown();
    this.#awaitedLeases = restart?.leases ?? [];
    const ownServices = bringUp(home, restart, stopping).then(() => {
      if (stopping.aborted || !restart) return;
      this.#awaitedLeases = [];
      this.#tell();
    });
    this.startup = new Startup(peering, registrar, ownServices, { mdns: settings.mdns, stopping });
    peering.vouchWhen(async (part) => {
      if (part === 'own') return (await this.startup.hasOwnServices()) && !publisher.isStandingBy;
      await this.startup.briefWait();
      return this.certainty === 'current';
    });
  }

  /** Needs the home's lock. Resolves once it has caught up, or after a moment if that takes longer. */
  static async start(options: Omit<HomeOptions, 'access'>): Promise<RunningNode> {
    const home = await Home.open({ ...options, access: 'sign' });
    const peering = await Peering.start(home, 'serve', home.settings).catch(async (error: unknown) => {
      await home.close();
      throw error;
    });
    const node = new RunningNode(home, peering);

    home.trustList.watch();
    await within(START_WAIT, node.startup.ready);
    await peering.acknowledgements();
    return node;
  }

  get certainty(): Certainty {
    if (!this.startup.isOver) return 'starting';
    return this.#isPutOut ? 'cut-off' : this.peering.certainty;
  }

  get addresses(): string[] {
    return this.peering.network.addresses;
  }

  get listening(): string[] {
    return this.peering.network.listening;
  }

  get peers(): Peers {
    return this.peering.peers;
  }

  acknowledgements(patience?: number): Promise<Acknowledgements> {
    return this.peering.acknowledgements(patience);
  }

  settle(): Promise<void> {
    return this.peering.settle();
  }

  async deliver(peers: string[], registrations: Registration[]): Promise<Delivery> {
    this.peering.dial([...new Set([...this.home.settings.peers, ...peers])]);
    return handOver(this.peering, peers, registrations);
  }

  withNetwork<T>(work: (network: Network) => Promise<T>): Promise<T> {
    return work(this.peering.network);
  }

  forget(key: string): boolean {
    this.#rememberSoon();
    return this.peering.network.mesh.forget(key);
  }

  async refresh(query: ServiceQuery): Promise<Gap[]> {
    if (this.startup.isOver && this.peering.isIdle) return [];
    await this.startup.briefWait(query.name === undefined ? [] : [query.name]);
    return this.peering.refresh(query);
  }

  /** The current matches, one `synced`, and then each change, until the signal fires or the node stops. */
  watch(query: ServiceQuery, options: Omit<WatchOptions, 'stopping'>): AsyncGenerator<Change[]> {
    const { signal } = options;
    const stopping = AbortSignal.any([this.#stopping.signal, ...(signal ? [signal] : [])]);
    return withoutFalseEmpty(this, this.watchers, this.home.withProviderKey(query), { ...options, stopping });
  }

  /**
   * Withdraws the node's services first, and gives its peers a moment to hear of it.
   * @param keep asks peers to go on showing the services for this long instead.
   */
  async stop(keep?: number): Promise<void> {
    this.#stopping.abort();
    clearInterval(this.#remembering);
    clearTimeout(this.#rememberingSoon);
    await this.home.registrar.stop();
    if (keep) this.#suspend(keep);
    else this.home.publisher.stop();
    this.watchers.close();
    await this.home.history.close();
    const { peers } = await this.peering.acknowledgements();
    if (keep && peers > 0) await sleep(RESTART_LINGER);
    this.#remember();
    await this.provider.stop();
    this.caller.stop();
    await this.peering.stop();
    await this.home.close();
  }

  #suspend(keep: number): void {
    const { store, clock, registrar, registry, trust, publisher } = this.home;
    const backBy = clock.now() + keep;
    const passing = [...registrar.byId.values()].filter((each) => each.monitor && each.advertised).map(({ id }) => id);
    const leases = [...registrar.byId.values()].filter(({ saved }) => !saved).map(({ id }) => id);
    // The next run would not know to withdraw these.
    for (const [id, { note }] of [...registry.holding(trust.self).notes])
      if (id !== NODE_NOTE_ID) publisher.withdraw(id, note.ttl, 'unregistered');
    this.#tell({ backBy });
    store.note(['clock', 'latest', publisher.suspend(backBy)]);
    store.note(['restart', 'last', { backBy, passing, leases: [...new Set([...leases, ...this.#awaitedLeases])] }]);
  }

  #tell(state?: Pick<NodeFacts, 'backBy' | 'resuming'>): void {
    this.home.publisher.offer(NODE_NOTE_ID, nodeNote({ software: LEYLINE_VERSION, since: this.#since, ...state }));
  }

  #rememberSoon(): void {
    if (!this.#stopping.signal.aborted) this.#rememberingSoon ??= setTimeout(() => this.#remember(), REMEMBER.after);
  }

  #remember(): void {
    this.#rememberingSoon = undefined;
    const { store, trust, clock } = this.home;
    const { contacts, links } = this.peers;
    const linked = new Set(links.filter(({ trusted }) => trusted).map(({ key }) => key));
    for (const contact of contacts) if (linked.has(contact.key!)) contact.seen(clock.source.wall());
    rememberPeers(store, contacts, (key) => trust.isRetired(key));
  }
}
