import { NODE_NOTE_ID, nodeNote } from '../model/node-note.js';
import type { ServiceQuery } from '../model/types.js';
import type { Network } from '../net/network.js';
import { Watchers } from '../registry/watchers.js';
import { SECOND } from '../util/duration.js';
import { handOver, type Delivery } from './delivery.js';
import { Home, type HomeOptions } from './home.js';
import { rememberPeers } from './memory.js';
import type { Gap, Node, Peers, Source } from './node.js';
import { Peering, type Acknowledgements } from './peering.js';
import type { Registration } from './services/plan.js';

const REMEMBER_EVERY = SECOND;

/** A node that serves: it listens, advertises its home's services, and keeps a copy of those that it trusts. */
export class RunningNode implements Node, Source {
  readonly watchers: Watchers;
  readonly #since = Date.now();
  readonly #remembering = setInterval(() => this.#remember(), REMEMBER_EVERY);

  private constructor(
    readonly home: Home,
    readonly peering: Peering,
  ) {
    this.watchers = new Watchers(home.registry);
  }

  /** Needs the home's lock. Resolves once its own services are advertised and its first dials have been answered. */
  static async start(options: Omit<HomeOptions, 'access'>): Promise<RunningNode> {
    const home = await Home.open({ ...options, access: 'sign' });
    const peering = await Peering.start(home, 'serve', home.settings).catch(async (error: unknown) => {
      await home.close();
      throw error;
    });
    const node = new RunningNode(home, peering);
    peering.replica.start(node.addresses);
    node.#tell();
    peering.dialKnown();
    home.trustList.watch();
    await Promise.all([home.registrar.start(), peering.firstDials({ mdns: home.settings.mdns })]);
    await peering.acknowledgements();
    return node;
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
    return this.peering.network.mesh.forget(key);
  }

  async refresh(query: ServiceQuery): Promise<Gap[]> {
    await Promise.all([this.peering.briefWait(), this.peering.network.discoveryPeers.lookUp(query)]);
    return [];
  }

  /** Withdraws the node's services first, and gives its peers a moment to hear of it. */
  async stop(): Promise<void> {
    clearInterval(this.#remembering);
    await this.home.registrar.stop();
    this.home.publisher.stop();
    this.watchers.close();
    await this.peering.acknowledgements();
    this.#remember();
    await this.peering.stop();
    await this.home.close();
  }

  #tell(backBy?: number): void {
    this.home.publisher.offer(NODE_NOTE_ID, nodeNote({ software: LEYLINE_VERSION, since: this.#since, backBy }));
  }

  #remember(): void {
    const { store, trust, clock } = this.home;
    const { contacts, links } = this.peers;
    const linked = new Set(links.filter(({ trusted }) => trusted).map(({ key }) => key));
    for (const contact of contacts) if (linked.has(contact.key!)) contact.lastSeen = clock.source.wall();
    rememberPeers(store, contacts, (key) => trust.isRetired(key));
  }
}
