/** The shapes that users see, in the library and in JSON. This file imports nothing, so it ships as it is. */

/** The signed record of a service. Another implementation's may carry further signed fields. */
export interface ServiceDescriptor {
  /** 16 random bytes in hex. */
  id: string;
  name: string;
  tags: string[];
  description: string;
  /** The provider's Ed25519 public key in hex. */
  providerPubkey: string;
  providerPeerId: string;
  /** Where the provider's node is. Where to call the service is `metadata.url`. */
  multiaddrs: string[];
  /** Unix milliseconds. */
  advertisedAt: number;
  /** Milliseconds from `advertisedAt` until the descriptor expires. */
  ttl: number;
  metadata: Record<string, string>;
  /** True if the provider's node takes connections for it, from the callers that it allows. */
  exposed?: boolean;
  /** With a URL such as a loopback one: lets other nodes tell whether they are on the provider's host. */
  host?: string;
  signature: string;
}

/** Milliseconds, or text such as `30s` or `1h30m`. */
export type Duration = number | string;

/** Give one of `http`, `tcp`, `grpc` and `cmd`. */
export interface CheckInput {
  /** A URL, which must answer 2xx or 3xx. */
  http?: string;
  /** `host:port`, which must accept a connection. */
  tcp?: string;
  /** `host:port` or `host:port/service`, whose gRPC health service must say SERVING. */
  grpc?: string;
  /** A shell command, or a program and its arguments, which must exit 0. */
  cmd?: string | string[];
  interval?: Duration;
  timeout?: Duration;
  /** Failures in a row before the service is withdrawn. One by default. */
  fails?: number;
  /** Passes in a row before it is advertised. One by default. */
  passes?: number;
  /** GET by default. */
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  /** What to do with a 3xx; `pass` by default. With `follow`, the last answer must be 2xx. */
  redirects?: 'pass' | 'follow' | 'fail';
  /** Whether `tcp` or `grpc` uses TLS. `ca`, `insecure` and `sni` imply it. */
  tls?: boolean;
  /** The absolute path of a PEM file to trust in place of the system's certificates. */
  ca?: string;
  /** Accepts any certificate. */
  insecure?: boolean;
  /** The name that the certificate must have, if not the host's. */
  sni?: string;
}

/** Give one of `tcp` and `cmd`. */
export interface ExposeInput {
  /** `host:port`. */
  tcp?: string;
  /** A shell command to start for each connection, on its stdin and stdout. */
  cmd?: string;
  /** First sends `tcp` a PROXY protocol 2 header, with the caller's key as its unique ID. */
  proxyProtocol?: boolean;
  /** Asks the MCP server there for its description and tools, and advertises them. */
  mcp?: boolean;
}

/** A service to register. */
export interface ServiceInput {
  name: string;
  tags?: string[];
  description?: string;
  /** Five minutes by default. */
  ttl?: Duration;
  metadata?: Record<string, string | number | boolean>;
  /** Short for `metadata.url`. */
  url?: string;
  /** In place of `url`: the URL is this host's address with this port, and follows the address when it changes. */
  port?: number;
  /** With `port`. `http` by default. */
  scheme?: string;
  /** Tells apart services of one name on one node. */
  instance?: string;
  /** The service is advertised only while every check passes. */
  check?: CheckInput | CheckInput[];
  /** What `connect` reaches through this node. Text is a `host:port`. It is not advertised. */
  expose?: string | ExposeInput;
  /** Who may call it: keys, names, `role:ROLE`, or `fleet` for every trusted key. Needed with `expose`. */
  allow?: string | string[];
}

/** Every filter that is given must match. */
export interface ServiceQuery {
  /** Any of these, exactly; `*` is a wildcard. */
  tags?: string[];
  /** Needs all of `tags`, not any. */
  allTags?: boolean;
  notTags?: string[];
  /** Part of the name, in any letter case. Services whose whole name it is come first. */
  name?: string;
  /** `name` must be the whole name. */
  exact?: boolean;
  /** Any of these words, in the name, tags, description or skills. Results come best match first. */
  text?: string;
  /** All of these pairs. A null value needs only the key. */
  metadata?: Record<string, string | null>;
  /** A public key, a peer ID or a label. */
  provider?: string;
  id?: string;
  /** Only services that take connections through their node. */
  exposed?: boolean;
  /** Applied last, to results ordered by name, provider and ID. */
  limit?: number;
}

/** `at` is when the node saw the change or, before `synced`, when the watch began, in Unix milliseconds. */
export type WatchEvent =
  | { type: 'added' | 'updated'; service: ServiceDescriptor; at: number }
  | { type: 'removed'; service: ServiceDescriptor; at: number; reason: string }
  | { type: 'synced' };

export interface PublicIdentity {
  publicKey: string;
  peerId: string;
  fingerprint: string;
}

/** What a key that is not trusted may read: this node's own services, the whole registry, or nothing. */
export type Share = 'own' | 'all' | 'none';

export interface AllowOptions {
  label?: string;
  /** Accepts only services whose tags all match one of these patterns. */
  tags?: string[];
  expires?: Duration;
  /** Also accepts every member that the key certifies. */
  issuer?: boolean;
}

export interface LeylineOptions {
  /** A directory for the identity, trust list and peers. Without one the node touches no disk. */
  home?: string;
  /** 64 hex digits. By default the home's identity, or a new one. */
  privateKey?: string;
  /** Multiaddrs or `host:port`. By default port 9876 on every interface. */
  listen?: string[];
  announce?: string[];
  peers?: string[];
  /** On by default. */
  mdns?: boolean;
  share?: Share;
  /** Relays connections for trusted peers that cannot be dialled. */
  relay?: boolean;
}

/** A view of the services that a node holds and trusts, as of each call. */
export interface ServiceRegistry {
  getAll(): ServiceDescriptor[];
  getByTag(tag: string): ServiceDescriptor[];
  getById(id: string): ServiceDescriptor | undefined;
}
