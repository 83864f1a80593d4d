import { createIdentity } from '../home/identity-file.js';
import type { HomePaths } from '../home/paths.js';
import { Store } from '../home/store.js';
import { Clock } from '../model/clock.js';
import { Identity, verifyAll } from '../model/keys.js';
import type { Settings } from '../model/settings.js';
import type { ServiceQuery, Share } from '../model/types.js';
import { Registry } from '../registry/registry.js';
import type { Role } from '../sync/context.js';
import { Publisher } from '../sync/publisher.js';
import { Replica } from '../sync/replica.js';
import { Trust } from '../trust/trust.js';
import type { Log } from '../util/log.js';
import { randomId } from '../util/random.js';
import { Authority } from './fleet/authority.js';
import { Issuer } from './fleet/issuer.js';
import { identityOfHome } from './fleet/rotation.js';
import { TrustList } from './fleet/trust-list.js';
import { History } from './history.js';
import { keepLearning, recall } from './memory.js';
import { locate } from './services/locate.js';
import { Registrar } from './services/registrar.js';

/** `read` writes nothing. `write` needs the home's lock. `sign` does too, and makes an identity if there is none. */
export type Access = 'read' | 'write' | 'sign';

export interface HomeOptions {
  /** Without paths, the home is in memory and touches no disk. */
  paths?: HomePaths;
  access: Access;
  /** Used in place of the stored one. With neither, the home has a key that it forgets. */
  identity?: Identity;
  settings: Settings;
  log: Log;
}

async function storedIdentity({ paths, identity, access }: HomeOptions, store: Store): Promise<Identity | undefined> {
  if (!paths || identity) return undefined;
  const stored = await identityOfHome(paths, store, access !== 'read');
  return stored ?? (access === 'sign' ? createIdentity(paths) : undefined);
}

/** A home that is open: its key, whom it trusts, what it holds and its own services. It touches no network. */
export class Home {
  readonly paths?: HomePaths;
  readonly log: Log;
  settings: Settings;
  readonly identity: Identity;
  readonly identityIsStored: boolean;
  readonly clock = new Clock();
  readonly trust: Trust;
  readonly registry: Registry;
  readonly publisher: Publisher;
  readonly trustList: TrustList;
  readonly registrar: Registrar;
  readonly history: History;
  readonly authority: Authority;
  readonly issuer: Issuer;

  private constructor(
    { paths, settings, log, identity }: HomeOptions,
    readonly store: Store,
    stored: Identity | undefined,
  ) {
    this.paths = paths;
    this.settings = settings;
    this.log = log;
    this.identity = identity ?? stored ?? Identity.generate();
    this.identityIsStored = stored !== undefined;
    this.trust = new Trust(this.identity.publicKey, () => this.clock.source.wall());
    this.registry = new Registry(this.trust, this.clock);
    // Only a `share: none` that was asked for keeps its services from what other members publish on purpose.
    const askedShare = (): Share => this.settings.share ?? 'own';
    this.publisher = new Publisher(this.identity, this.registry, { random: Math.random, randomId }, askedShare, locate);
    this.trustList = new TrustList(this.trust, paths?.trust, log);
    this.registrar = new Registrar(store, this.registry, this.publisher, log);
    this.history = new History(paths?.history, this.registry, this.registrar, log);
    this.authority = new Authority(this.identity, store, this.trust);
    this.issuer = new Issuer(this.authority, log);
    this.trust.on('learn', (learned) => {
      for (const each of learned)
        if (each.kind === 'revocation') log('warn', 'member revoked', { key: each.member, issuer: each.issuer });
    });
  }

  static async open(options: HomeOptions): Promise<Home> {
    const store = new Store(options.log);
    if (options.paths) await store.load(options.paths.journal, options.access !== 'read');
    const home = new Home(options, store, await storedIdentity(options, store));
    await home.trustList.load();
    await recall(store, home.registry);
    keepLearning(store, home.registry);
    if (options.access !== 'read') await home.authority.confirmCharter();
    await home.registrar.load();
    return home;
  }

  /** What keys that are not trusted may read. */
  get share(): Share {
    return this.settings.share ?? (this.trust.isInFleet ? 'none' : 'own');
  }

  /** The home's side of replication. A process makes one, for the one role that it plays. */
  replicate(role: Role): Replica {
    const { registry, publisher } = this;
    return new Replica({ registry, publisher, role, share: () => this.share, verify: verifyAll, random: Math.random });
  }

  /** The query with its provider, however that was spelt, as a key. */
  withProviderKey(query: ServiceQuery): ServiceQuery {
    return query.provider ? { ...query, provider: this.trust.resolve(query.provider, 'provider') } : query;
  }

  async close(): Promise<void> {
    await this.registrar.stop();
    await this.trustList.close();
    await this.store.close();
  }
}
