import { noise } from '@chainsafe/libp2p-noise';
import { yamux } from '@chainsafe/libp2p-yamux';
import { circuitRelayServer, circuitRelayTransport } from '@libp2p/circuit-relay-v2';
import { privateKeyFromRaw } from '@libp2p/crypto/keys';
import { identify, identifyPush } from '@libp2p/identify';
import type {
  ConnectionGater,
  Libp2p,
  Logger,
  MultiaddrConnection,
  PeerDiscovery,
  PeerId,
  PeerInfo,
} from '@libp2p/interface';
import { kadDHT, type KadDHT, type QueryEvent } from '@libp2p/kad-dht';
import { mdns } from '@libp2p/mdns';
import { ping } from '@libp2p/ping';
import { tcp, type TCPSocketOptions } from '@libp2p/tcp';
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr';
import { createLibp2p } from 'libp2p';
import type { Identity } from '../model/keys.js';
import { LIMITS } from '../model/limits.js';
import type { Settings } from '../model/settings.js';
import { lookupUntil } from '../system/name-lookup.js';
import { MINUTE } from '../util/duration.js';
import { STREAM_WINDOW } from './framing.js';
import { addBackpressure, gatherWrites, reduceToRouting, reserverOf, adjusted } from './internals.js';
import { noiseCrypto } from './noise-crypto.js';
import { PeerBook } from './peer-book.js';
import { DHT_PROTOCOL } from './protocols.js';

export interface HostOptions {
  identity: Identity;
  settings: Settings;
  /** False for a short-lived command, which only looks things up. */
  serving: boolean;
  /** Whether it starts as one that the DHT lists. */
  isListed: boolean;
  gater: ConnectionGater;
  /** What identify, mDNS and the DHT tell others. libp2p's own list leaves out public interface addresses. */
  addresses(): string[];
}

/** libp2p, with the few of its parts that its public face leaves out. */
export interface Host {
  libp2p: Libp2p;
  dht: KadDHT;
  mdns?: PeerDiscovery;
  /** Drops what libp2p has stored about peers that have gone. */
  sweep(): Promise<void>;
  /** Asks one DHT peer whom it knows near another. */
  ask(peer: PeerInfo, about: PeerId, signal: AbortSignal): AsyncIterable<QueryEvent>;
  routingTableSize(): number;
  /** Whether the table is empty only because a connected peer has yet to be identified and pinged. */
  isJoiningDht(): boolean;
  boundAddresses(): string[];
  reserve(relay: PeerId): Promise<unknown>;
}

/** What libp2p hands to a service. */
interface Components {
  transportManager: { getAddrs(): Multiaddr[] };
}

/** For the gater, the one hook that is given a connection's socket. It refuses nothing. */
function gathering(_: PeerId, socket: MultiaddrConnection): false {
  gatherWrites(socket);
  return false;
}

/** libp2p's own logger is set up afresh for each stream, which costs more than opening the stream does. */
const NO_LOG: Logger = Object.assign(() => undefined, {
  error: () => undefined,
  trace: () => undefined,
  enabled: false,
  newScope: () => NO_LOG,
});

/** Builds a libp2p node, not yet started, with each default that would hurt here replaced. */
export async function createHost({
  identity,
  settings,
  serving,
  isListed,
  gater,
  addresses,
}: HostOptions): Promise<Host> {
  let reserve: Host['reserve'];
  const libp2p = await createLibp2p({
    start: false,
    logger: { forComponent: () => NO_LOG },
    privateKey: privateKeyFromRaw(Buffer.from(identity.revealPrivateKey() + identity.publicKey, 'hex')),
    nodeInfo: { userAgent: 'leyline' },
    addresses: { listen: settings.listen, announceFilter: () => addresses().map((address) => multiaddr(address)) },
    transports: [
      // Its options reach `net.connect` whole, though its type names only a few.
      tcp({ dialOpts: { lookup: lookupUntil() } as TCPSocketOptions }),
      (components: Parameters<ReturnType<typeof circuitRelayTransport>>[0]) => {
        const transport = circuitRelayTransport({ reservationConcurrency: 4 })(components);
        reserve = reserverOf(transport);
        return transport;
      },
    ],
    connectionEncrypters: [noise({ crypto: noiseCrypto })],
    streamMuxers: [
      () =>
        adjusted(
          yamux({
            // Links have pings of their own. This keeps other connections open through NAT, which can forget after four minutes.
            keepAliveInterval: 3 * MINUTE,
            maxInboundStreams: settings.relay ? 1024 : 96,
            streamOptions: { maxStreamWindowSize: STREAM_WINDOW },
          })(),
        ),
    ],
    connectionGater: {
      ...gater,
      denyInboundEncryptedConnection: gathering,
      denyOutboundEncryptedConnection: gathering,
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
    // `PeerBook` decides this.
    peerStore: { maxAddressAge: Infinity, maxPeerAge: Infinity },
    services: {
      components: ({ transportManager }: Components): Components => ({ transportManager }),
      identify: identify(),
      ping: ping(),
      // Small buckets: every contact costs a handshake, and a fleet is thousands of nodes, not millions.
      dht: kadDHT({
        protocol: DHT_PROTOCOL,
        clientMode: !isListed,
        kBucketSize: 4,
        alpha: 2,
        allowQueryWithZeroPeers: true,
        initialQuerySelfInterval: 2 ** 30,
        querySelfInterval: 2 ** 30,
        peerInfoMapper: (peer: PeerInfo): PeerInfo => peers.publicFormOf(peer),
      }),
      ...(serving && { identifyPush: identifyPush({ debounce: 50 }) }),
      ...(settings.mdns && { mdns: mdns({ broadcast: serving }) }),
      ...(settings.relay && {
        relay: circuitRelayServer({ reservations: { maxReservations: LIMITS.offers, applyDefaultLimit: false } }),
      }),
    },
  });
  const services = libp2p.services as { relay?: object; components: Components; dht: KadDHT; mdns?: PeerDiscovery };
  if (services.relay) addBackpressure(services.relay);
  const routing = reduceToRouting(services.dht);
  const peers = new PeerBook(libp2p, routing.table);
  return {
    libp2p,
    dht: services.dht,
    mdns: services.mdns,
    sweep: () => peers.sweep(),
    async *ask({ id, multiaddrs }, about, signal) {
      await libp2p.peerStore.merge(id, { multiaddrs });
      yield* routing.findNode(id, about, signal);
    },
    routingTableSize: () => routing.table.size,
    isJoiningDht: () => peers.isJoiningDht,
    boundAddresses: () => services.components.transportManager.getAddrs().map(String),
    reserve: (relay) => reserve(relay),
  };
}
