import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Connection, IdentifyResult, PeerInfo, Stream } from '@libp2p/interface';
import { isRelayed, withoutPeerId } from '../util/address.js';
import { LeylineError, messageOf } from '../util/errors.js';
import type { Identity } from '../model/keys.js';
import { SECOND } from '../util/duration.js';
import type { Log } from '../util/log.js';
import { keyOfPeerId } from '../model/peer-id.js';
import type { Settings } from '../model/settings.js';
import type { Contact } from '../sync/contact.js';
import { Mesh } from '../sync/mesh.js';
import { shareWith } from '../sync/credential-exchange.js';
import type { Replica } from '../sync/replica.js';
import { Connections } from './connections.js';
import { DIAL_DEADLINE_MS } from './dial.js';
import { Dialler } from './dialler.js';
import { DiscoveryPeers } from './discovery-peers.js';
import { Discovery } from './discovery.js';
import { Finder } from './finder.js';
import { introduce, serveFleet, type Introduction, type FleetHost } from './fleet.js';
import { keyOf } from './framing.js';
import { Gate } from './gate.js';
import { createHost, type Host } from './host.js';
import { OwnAddresses } from './own-addresses.js';
import { CONNECT_PROTOCOL, DISCOVERY_PROTOCOL, FLEET_PROTOCOL, SYNC_PROTOCOL } from './protocols.js';
import { carryLink, type Traffic } from './sync-stream.js';
import { Tunnels } from './tunnels.js';

/** The original Leyline opens one for each advertisement, as many at once as its libp2p allows. */
const DISCOVERY_STREAMS = 64;
const SWEEP_EVERY = 60 * SECOND;

export interface NetworkOptions {
  identity: Identity;
  replica: Replica;
  settings: Settings;
  log: Log;
  fleetHost: FleetHost;
}

export interface Answering {
  key: string;
  address: string;
  welcome: Introduction;
}

/** A node's presence on libp2p: it listens, and gives each connection its protocols. */
export class Network extends EventEmitter<{ twin: [addresses: string[]] }> {
  readonly mesh: Mesh;
  readonly discovery: Discovery;
  readonly discoveryPeers: DiscoveryPeers;
  readonly traffic: Traffic = { sent: 0, received: 0 };
  readonly connections = new Connections();
  readonly tunnels: Tunnels;
  dialler!: Dialler;
  finder!: Finder;
  readonly #gate: Gate;
  #host!: Host;
  #own?: OwnAddresses;
  #choresAt = 0;
  #sweepAt = performance.now() + SWEEP_EVERY;
  #dialsEnabled = false;

  constructor(private readonly options: NetworkOptions) {
    super();
    const { replica, identity, log } = options;
    this.#gate = new Gate(replica.registry.trust, (key) => this.mesh.isConfigured(key), log);
    this.discovery = new Discovery(
      replica,
      this.#gate,
      identity.peerId,
      (connection) => this.connections.about(connection).kind === 'leyline',
    );
    this.discoveryPeers = new DiscoveryPeers(replica, this.discovery, log);
    this.tunnels = new Tunnels(replica, this.connections, (key) => this.dialler.toProvider(key, this.mesh.contacts));
    this.mesh = new Mesh(
      replica,
      Math.random,
      (key) => this.discoveryPeers.has(key) || this.asked.some((each) => keyOf(each) === key),
      options.settings.relay,
    );
    replica.on('linked', (link) => link.isMember && void this.connections.linked(link));
  }

  get addresses(): string[] {
    return this.#own?.list() ?? [];
  }

  get listening(): string[] {
    return this.#own?.listening() ?? [];
  }

  /** In the `ask` role: the connections on which to query. */
  get asked(): Connection[] {
    return this.options.replica.role === 'ask' ? this.connections.dialled : [];
  }

  /** For a command: the leyline nodes that it is connected to, and what each said. */
  get answering(): Answering[] {
    return this.connections.dialled.flatMap((connection) => {
      const { welcome } = this.connections.about(connection);
      return welcome ? { key: keyOf(connection), address: connection.remoteAddr.toString(), welcome } : [];
    });
  }

  /** Listens and takes streams, but dials nobody until `beginDialling`. */
  async start(): Promise<void> {
    const { identity, settings, replica, fleetHost } = this.options;
    const { role } = replica;
    const isListed = (): boolean => role === 'serve' && replica.share !== 'none';
    const host = await createHost({
      identity,
      settings,
      serving: role === 'serve',
      isListed: isListed(),
      gater: this.#gate.gater,
      addresses: () => this.addresses,
    });
    const { libp2p } = (this.#host = host);
    this.#own = new OwnAddresses(host, settings, this.options.log);
    this.dialler = new Dialler(libp2p, replica, this.options.log);
    this.finder = new Finder(host, this.mesh, replica.registry.trust, isListed);

    libp2p.addEventListener('connection:open', ({ detail }) => this.#opened(detail));
    libp2p.addEventListener('connection:close', ({ detail }) => this.connections.delete(detail));
    libp2p.addEventListener('peer:identify', ({ detail }) => this.#identified(detail));
    // libp2p's own discovery event leaves out peers that it has seen before, such as one that restarted.
    host.mdns?.addEventListener('peer', ({ detail }) => this.#heardOf(detail));
    await libp2p.handle(
      DISCOVERY_PROTOCOL,
      (stream, connection) => {
        this.connections.touch(connection);
        return this.discovery.serve(stream, connection);
      },
      { maxInboundStreams: DISCOVERY_STREAMS },
    );
    await libp2p.handle(SYNC_PROTOCOL, (stream, connection) => this.#link(stream, connection), {
      maxInboundStreams: 1,
    });
    await libp2p.handle(
      FLEET_PROTOCOL,
      (stream, connection) => {
        this.#speaksSync(connection);
        this.connections.touch(connection);
        return serveFleet(replica, this.#gate, fleetHost, stream, connection);
      },
      { maxInboundStreams: 4 },
    );
    if (role === 'serve')
      await libp2p.handle(CONNECT_PROTOCOL, (stream, connection) => this.tunnels.serve(stream, connection), {
        maxInboundStreams: 4,
      });
    try {
      await libp2p.start();
    } catch (error) {
      const cause = /listen (E[A-Z]+: [^\n]*)/.exec(messageOf(error))?.[1] ?? messageOf(error).split('\n')[0];
      throw new LeylineError(
        'failed',
        `cannot listen on ${settings.listen.join(', ')}: ${cause}`,
        'Choose another address with --listen HOST:PORT.',
      );
    }
  }

  beginDialling(): void {
    this.#dialsEnabled = true;
    this.mesh.dialWith((contact) => this.dialler.toContact(contact, (connection) => this.#begin(connection, contact)));
  }

  tick(): void {
    this.mesh.dialDue();
    this.discoveryPeers.tick();
    const { replica } = this.options;
    const { role } = replica;
    if (role === 'serve') this.#own?.tick((connection) => this.#isInvited(connection));
    if (performance.now() < this.#choresAt) return;
    this.#choresAt = performance.now() + SECOND / 2;
    if (role !== 'ask' && !replica.isSyncing) this.finder.tick();
    const addresses = role === 'serve' && this.#own?.poll(this.connections.all);
    if (addresses) replica.publisher.setAddresses(addresses);
    this.mesh.shed();
    for (const connection of this.connections.review()) void this.#speaksOnlyDiscovery(connection);
    this.#sweep();
  }

  /** One exchange of the fleet protocol with a peer that is already connected. */
  async introduce(key: string): Promise<Introduction & { key: string }> {
    const connection = this.connections.to(key);
    if (!connection) throw new Error('it has just disconnected');
    return { ...(await introduce(this.options.replica, connection)), key };
  }

  async stop(): Promise<void> {
    await this.tunnels.stop();
    this.#dialsEnabled = false;
    this.mesh.dialWith(undefined);
    this.dialler?.stop();
    this.finder?.stop();
    // Links write what they have been given at the end of the turn.
    await nextTurn();
    for (const connection of this.connections.all) connection.abort(new Error('stopping'));
    await this.#host?.libp2p.stop();
  }

  #speaksSync(connection: Connection): void {
    this.connections.about(connection).kind = 'leyline';
    this.discoveryPeers.delete(connection);
  }

  #opened(connection: Connection): void {
    this.connections.add(connection);
    this.#gate.trim(this.connections.all);
  }

  #identified({ connection, protocols, listenAddrs }: IdentifyResult): void {
    const { registry } = this.options.replica;
    this.#own?.identified(connection, protocols, listenAddrs.map(String));
    if (protocols.includes(SYNC_PROTOCOL)) this.#speaksSync(connection);
    else if (protocols.includes(DISCOVERY_PROTOCOL) && connection.direction === 'inbound')
      void this.#speaksOnlyDiscovery(connection);
    const key = keyOf(connection);
    if (registry.trust.trusts(key) || listenAddrs.length === 0) return;
    registry.absences.sawKey(
      key,
      registry.clock.now(),
      listenAddrs.slice(0, 4).map((address) => withoutPeerId(address.toString()).slice(0, 256)),
    );
  }

  #heardOf({ id, multiaddrs }: PeerInfo): void {
    const key = keyOfPeerId(id.toString());
    const addresses = multiaddrs.map(String).filter((address) => !isRelayed(address));
    if (key === this.options.identity.publicKey && this.options.replica.role === 'serve') this.emit('twin', addresses);
    if (key && this.mesh.suggest(key, addresses, { hearsay: true })) this.mesh.dialDue();
  }

  #isInvited(connection: Connection): boolean {
    return this.connections.about(connection).link !== undefined && !this.#gate.isStranger(connection);
  }

  async #speaksOnlyDiscovery(connection: Connection): Promise<void> {
    const { registry, share } = this.options.replica;
    this.connections.about(connection).kind = 'discovery-only';
    if (!registry.trust.trusts(keyOf(connection))) registry.absences.sawKey(keyOf(connection), registry.clock.now());
    const isClosed = shareWith(registry.trust, share, keyOf(connection)) === 'none';
    if (isClosed && connection.direction === 'inbound' && this.#gate.isStranger(connection))
      connection.abort(new Error('not trusted'));
    else if (this.options.replica.role !== 'ask') await this.discoveryPeers.add(connection);
  }

  #link(stream: Stream, connection: Connection, referable = false): void {
    const { replica, log } = this.options;
    if (!this.#dialsEnabled) return connection.abort(new Error('not ready'));
    if (replica.role === 'serve' && this.#own) replica.publisher.setAddresses(this.#own.reread());
    const link = carryLink(
      { replica, gate: this.#gate, log, traffic: this.traffic, connections: this.connections },
      stream,
      connection,
      referable,
    );
    this.#speaksSync(connection);
    this.connections.about(connection).link = link;
    connection.addEventListener('close', ({ error }) => error && 'syscall' in error && link.reset());
  }

  /** Opens what this node's role calls for on a connection that the mesh asked for. */
  async #begin(connection: Connection, { isReferable }: Contact): Promise<void> {
    const { replica } = this.options;
    try {
      if (replica.role === 'ask' || replica.role === 'follow')
        this.connections.about(connection).welcome = await introduce(replica, connection);
      if (replica.role !== 'ask') {
        const stream = await connection.newStream(SYNC_PROTOCOL, { signal: AbortSignal.timeout(DIAL_DEADLINE_MS) });
        this.#link(stream, connection, isReferable);
      }
      this.#speaksSync(connection);
    } catch (error) {
      if ((error as Error | undefined)?.name !== 'UnsupportedProtocolError') throw error;
      await this.#speaksOnlyDiscovery(connection);
    }
    this.connections.about(connection).dialled = true;
  }

  #sweep(): void {
    if (performance.now() < this.#sweepAt) return;
    this.#sweepAt = performance.now() + SWEEP_EVERY;
    this.#host
      .sweep()
      .catch((error: unknown) => this.options.log('warn', 'cannot forget old peers', { error: messageOf(error) }));
  }
}
