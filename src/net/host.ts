import './with-resolvers.js';
import { noise } from '@chainsafe/libp2p-noise';
import { yamux } from '@chainsafe/libp2p-yamux';
import { circuitRelayServer, circuitRelayTransport } from '@libp2p/circuit-relay-v2';
import { privateKeyFromRaw } from '@libp2p/crypto/keys';
import { identify, identifyPush } from '@libp2p/identify';
import type { Connection, ConnectionGater, Libp2p, Logger, PeerDiscovery, PeerId, PeerInfo } from '@libp2p/interface';
import { MessageType, kadDHT, type KadDHT, type QueryEvent } from '@libp2p/kad-dht';
import { mdns } from '@libp2p/mdns';
import { ping } from '@libp2p/ping';
import { tcp } from '@libp2p/tcp';
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr';
import { createLibp2p } from 'libp2p';
import type { Identity } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import type { Settings } from '../model/settings.js';
import { STREAM_WINDOW } from './framing.js';
import { gatherWrites } from './gathering.js';
import { noiseCrypto } from './noise-crypto.js';
import { DHT_PROTOCOL } from './protocols.js';

export interface HostOptions {
  identity: Identity;
  settings: Settings;
  /** False for a short-lived command, which only looks things up. */
  serving: boolean;
  gater: ConnectionGater;
  /** What identify, mDNS and the DHT tell others. libp2p's own list leaves out public interface addresses. */
  addresses(): string[];
}

/** libp2p, with the few of its parts that its public face leaves out. */
export interface Host {
  libp2p: Libp2p;
  dht: KadDHT;
  mdns?: PeerDiscovery;
  /** Drops what libp2p has stored about peers that are neither connected nor in the DHT's table. */
  sweep(): Promise<void>;
  /** Asks one DHT peer whom it knows near another. */
  ask(peer: PeerInfo, about: PeerId, signal: AbortSignal): AsyncIterable<QueryEvent>;
  routingTableSize(): number;
  /** Whether the table is empty only because a connected peer has yet to be identified and pinged. */
  isJoiningDht(): boolean;
  boundAddresses(): string[];
  reserve(relay: PeerId): Promise<unknown>;
}

interface DhtInternals {
  routingTable: {
    size: number;
    find(peer: PeerId): Promise<unknown>;
    closestPeerTagger: { updatePeerTags(): Promise<void> };
  };
  network: { sendRequest(to: PeerId, message: object, options: object): AsyncIterable<QueryEvent> };
  routingTableRefresh: { refreshTable(): void };
}

interface Internals {
  transportManager: { getAddrs(): Multiaddr[] };
}

/** libp2p's own logger is set up afresh for each stream, which costs more than opening the stream does. */
const NO_LOG: Logger = Object.assign(() => undefined, {
  error: () => undefined,
  trace: () => undefined,
  enabled: false,
  newScope: () => NO_LOG,
});

/** Builds a libp2p node, not yet started, with each default that would hurt here replaced. */
export async function createHost({ identity, settings, serving, gater, addresses }: HostOptions): Promise<Host> {
  const isPublic = serving && settings.share !== 'none';
  /** Peers seen to take part in the DHT. It would otherwise give away the address of any peer that connects. */
  const listed = new Set<string>();
  const identified = new WeakSet<Connection>();
  let circuits: { reservationStore: { addRelay(peer: PeerId, type: 'configured'): Promise<unknown> } };
  const libp2p = await createLibp2p({
    start: false,
    logger: { forComponent: () => NO_LOG },
    privateKey: privateKeyFromRaw(Buffer.from(identity.revealPrivateKey() + identity.publicKey, 'hex')),
    nodeInfo: { userAgent: 'leyline' },
    addresses: { listen: settings.listen, announceFilter: () => addresses().map((address) => multiaddr(address)) },
    transports: [
      tcp(),
      // Listening on /p2p-circuit would walk the DHT for relays without end. Reservations are made one by one instead.
      (components: Parameters<ReturnType<typeof circuitRelayTransport>>[0]) => {
        const transport = circuitRelayTransport({ reservationConcurrency: 4 })(components);
        circuits = transport as unknown as typeof circuits;
        return transport;
      },
    ],
    connectionEncrypters: [noise({ crypto: noiseCrypto })],
    streamMuxers: [
      yamux({ maxInboundStreams: settings.relay ? 1024 : 48, streamOptions: { maxStreamWindowSize: STREAM_WINDOW } }),
    ],
    connectionGater: {
      ...gater,
      denyInboundEncryptedConnection: (_, socket) => gatherWrites(socket),
      denyOutboundEncryptedConnection: (_, socket) => gatherWrites(socket),
    },
    // It drops a peer after one missed ping, even when the fault is ours. Links judge silence themselves.
    connectionMonitor: { enabled: false },
    // These limits turn away newcomers, so strangers could shut out trusted peers. The gate keeps its own.
    connectionManager: {
      maxConnections: Number.MAX_SAFE_INTEGER,
      maxIncomingPendingConnections: Number.MAX_SAFE_INTEGER,
      inboundConnectionThreshold: Number.MAX_SAFE_INTEGER,
      inboundUpgradeTimeout: 10_000,
      reconnectRetries: 0,
    },
    services: {
      internals: ({ transportManager }: Internals): Internals => ({ transportManager }),
      identify: identify(),
      ping: ping(),
      // Small buckets: every contact costs a handshake, and a fleet is thousands of nodes, not millions.
      dht: kadDHT({
        protocol: DHT_PROTOCOL,
        clientMode: !isPublic,
        kBucketSize: 4,
        alpha: 2,
        allowQueryWithZeroPeers: true,
        initialQuerySelfInterval: 2 ** 30,
        querySelfInterval: 2 ** 30,
        peerInfoMapper: (peer: PeerInfo) => (listed.has(peer.id.toString()) ? peer : { ...peer, multiaddrs: [] }),
      }),
      ...(serving && { identifyPush: identifyPush({ debounce: 50 }) }),
      ...(settings.mdns && { mdns: mdns({ broadcast: serving }) }),
      ...(settings.relay && {
        relay: circuitRelayServer({ reservations: { maxReservations: LIMITS.offers, applyDefaultLimit: false } }),
      }),
    },
  });
  const services = libp2p.services as { internals: Internals; dht: KadDHT; mdns?: PeerDiscovery };
  const { routingTable, routingTableRefresh, network } = services.dht as unknown as DhtInternals;
  // The DHT has no settings for these two. One has libp2p redial its twenty nearest peers whenever their idle
  // connections are closed, and the other walks the whole network every five minutes. `Finder` does what is needed.
  routingTable.closestPeerTagger.updatePeerTags = async () => undefined;
  routingTableRefresh.refreshTable = () => undefined;

  async function forgetIfGone(peer: PeerId): Promise<void> {
    if ((await routingTable.find(peer)) || libp2p.getConnections(peer).length > 0) return;
    listed.delete(peer.toString());
    await libp2p.peerStore.delete(peer);
  }
  libp2p.addEventListener('peer:identify', ({ detail }) => {
    identified.add(detail.connection);
    listed[detail.protocols.includes(DHT_PROTOCOL) ? 'add' : 'delete'](detail.peerId.toString());
  });
  // If this fails, the next sweep tries again.
  libp2p.addEventListener('peer:disconnect', ({ detail }) => void forgetIfGone(detail).catch(() => undefined));
  return {
    libp2p,
    dht: services.dht,
    mdns: services.mdns,
    sweep: async () => {
      for (const { id } of await libp2p.peerStore.all()) await forgetIfGone(id);
    },
    async *ask({ id, multiaddrs }, about, signal) {
      await libp2p.peerStore.merge(id, { multiaddrs });
      yield* network.sendRequest(id, { type: MessageType.FIND_NODE, key: about.toMultihash().bytes }, { signal });
    },
    routingTableSize: () => routingTable.size,
    isJoiningDht: () =>
      routingTable.size === 0 &&
      libp2p.getConnections().some((each) => !identified.has(each) || listed.has(each.remotePeer.toString())),
    boundAddresses: () => services.internals.transportManager.getAddrs().map(String),
    reserve: (relay) => circuits.reservationStore.addRelay(relay, 'configured'),
  };
}
