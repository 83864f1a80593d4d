import { createIdentity } from '../home/identity-file.js';
import type { HomePaths } from '../home/paths.js';
import { Store } from '../home/store.js';
import { Clock } from '../model/clock.js';
import { Identity, verifyAll } from '../model/keys.js';
import type { Log } from '../model/log.js';
import { DEFAULT_SETTINGS, type Settings } from '../model/settings.js';
import { Trust } from '../model/trust.js';
import type { ServiceQuery } from '../model/types.js';
import type { NetworkOptions } from '../net/network.js';
import { Registry } from '../registry/registry.js';
import { Replica } from '../sync/replica.js';
import { Issuer } from './issuer.js';
import { keepLearning, recall, recallPeers } from './memory.js';
import { Peering } from './peering.js';
import { randomId } from './random.js';
import { Registrar } from './registrar.js';
import { identityOfHome } from './rotation.js';
import { TrustList } from './trust-list.js';
import { Watchers } from './watchers.js';

export interface NodeOptions {
  /** Without a home the node touches no disk. */
  paths?: HomePaths;
  /** Whether the caller holds the home's lock. Without it, nothing is written. */
  holdsLock: boolean;
  /** Used in place of the home's. */
  identity?: Identity;
  /** Whether a home with no identity gets one. Otherwise the node uses a key that it forgets. */
  createsIdentity?: boolean;
  settings: Settings;
  log: Log;
}

export interface ConnectOptions {
  role: NetworkOptions['role'];
  /** Whom to dial: nobody, the given peers alone, or every peer that the node knows of. */
  dial?: 'given' | 'known';
}

/** The core that the CLI, the HTTP interface and the library share. It works offline until `connect` is called. */
export class Node {
  readonly paths?: HomePaths;
  readonly log: Log;
  settings: Settings;
  readonly clock = new Clock();
  readonly trust: Trust;
  readonly registry: Registry;
  readonly replica: Replica;
  readonly trustList: TrustList;
  readonly registrar: Registrar;
  readonly issuer: Issuer;
  readonly watchers: Watchers;
  peering?: Peering;
  lookups = 0;

  private constructor(
    { paths, settings, log }: NodeOptions,
    readonly store: Store,
    readonly identity: Identity,
    readonly identityIsFromHome: boolean,
  ) {
    this.paths = paths;
    this.settings = settings;
    this.log = log;
    this.trust = new Trust(identity.publicKey, () => this.clock.source.wall());
    this.registry = new Registry(this.trust, this.clock);
    this.replica = new Replica({
      identity,
      registry: this.registry,
      share: settings.share,
      verify: verifyAll,
      random: Math.random,
      randomId,
    });
    this.trustList = new TrustList(this.trust, paths?.trust, log);
    this.registrar = new Registrar(store, this.replica, log);
    this.issuer = new Issuer(identity, store, this.registry, log);
    this.watchers = new Watchers(this.registry);
    this.trust.on('learn', (learned) => {
      for (const each of learned)
        if (each.kind === 'revocation') log('warn', 'member revoked', { key: each.member, issuer: each.issuer });
    });
  }

  static async open(options: NodeOptions): Promise<Node> {
    const { paths, holdsLock, log } = options;
    const store = new Store(log);
    if (paths) await store.load(paths.journal, holdsLock);
    let own = paths && !options.identity ? await identityOfHome(paths, store, holdsLock) : undefined;
    if (paths && !own && !options.identity && options.createsIdentity) own = await createIdentity(paths);
    const node = new Node(options, store, options.identity ?? own ?? Identity.generate(), own !== undefined);
    await node.trustList.load();
    await recall(store, node.registry);
    keepLearning(store, node.registry);
    await node.registrar.load();
    return node;
  }

  get isServing(): boolean {
    return this.registry.isServing;
  }

  /** Joins the network. Only a serving node listens; a short-lived one uses mDNS only if it dials all that it knows. */
  async connect({ role, dial }: ConnectOptions): Promise<Peering> {
    const { Network } = await import('../net/network.js');
    const { identity, replica, log } = this;
    const { peers, share, mdns } = this.settings;
    const settings =
      role === 'serve' ? this.settings : { ...DEFAULT_SETTINGS, listen: [], share, mdns: mdns && dial === 'known' };
    const network = new Network({
      identity,
      replica,
      settings,
      log,
      role,
      redeem: (key, request) => this.issuer.redeem(key, request),
    });
    const peering = (this.peering = new Peering(network, replica, this.store, log));
    await network.start();
    if (role === 'serve') replica.start(network.addresses);
    if (dial === 'known') {
      recallPeers(this.store, this.registry, network.mesh);
      network.mesh.suggestAllowed();
      this.trustList.watch();
    }
    if (dial) {
      network.mesh.configure(peers);
      network.beginDialling(dial === 'given');
    }
    return peering;
  }

  /** Resolves once the node's own services are advertised and its first dials have been answered. */
  async serve(): Promise<Peering> {
    const peering = await this.connect({ role: 'serve', dial: 'known' });
    await Promise.all([this.registrar.start(), peering.firstDials({ mdns: this.settings.mdns })]);
    await peering.acknowledgements();
    return peering;
  }

  /** The query with its provider, however that was spelt, as a key. */
  resolve(query: ServiceQuery): ServiceQuery {
    return query.provider ? { ...query, provider: this.trust.resolve(query.provider, 'provider') } : query;
  }

  /** A serving node withdraws its services first, and gives its peers a moment to hear of it. */
  async close(): Promise<void> {
    await this.registrar.stop();
    await this.trustList.close();
    if (this.isServing) this.replica.publisher.stop();
    this.watchers.close();
    if (this.isServing) await this.peering?.acknowledgements();
    await this.peering?.stop();
    await this.store.close();
  }
}
