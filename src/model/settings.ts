import * as v from 'valibot';
import { formatHostPort, hostPortOf, isRelayed, parseLocalEndpoint, withoutPeerId } from '../util/address.js';
import { ADDRESS_FORMS, parseAddress } from './multiaddr.js';
import { DEFAULT_PORT, LIMITS } from './limits.js';
import { AbsolutePath } from './fields.js';
import { Flag, fields, oneOrMore, parsed } from '../util/schema.js';
import type { Share } from './types.js';

/** How a node runs. Addresses are multiaddrs, except that `http` and `dns` are `host:port`. */
export interface Settings {
  listen: string[];
  announce: string[];
  peers: string[];
  mdns: boolean;
  /** By default `none` in a fleet, and `own` outside one. */
  share?: Share;
  relay: boolean;
  http?: string;
  dns?: string;
  appSocket?: string;
}

const Address = parsed(parseAddress, ADDRESS_FORMS);
const Dialable = v.pipe(
  Address,
  v.check((address) => hostPortOf(address).port > 0, 'needs a port above 0'),
);
const Listenable = v.pipe(
  Address,
  v.check((address) => !isRelayed(address), 'must not be a relayed address'),
  v.transform(withoutPeerId),
);

const LocalEndpoint = parsed((text) => {
  const endpoint = parseLocalEndpoint(text);
  return endpoint && formatHostPort(endpoint);
}, 'a port or HOST:PORT');

export const networkFields = {
  listen: v.optional(oneOrMore(Listenable, LIMITS.addresses)),
  announce: v.optional(oneOrMore(v.pipe(Dialable, v.transform(withoutPeerId)), LIMITS.addresses)),
  peers: v.optional(oneOrMore(Dialable, LIMITS.rememberedPeers)),
  mdns: v.optional(Flag),
  share: v.optional(
    v.pipe(
      v.string('must be own, all or none'),
      v.toLowerCase(),
      v.picklist(['own', 'all', 'none'], 'must be own, all or none'),
    ),
  ),
  relay: v.optional(Flag),
};

export const SettingsSchema: v.GenericSchema<unknown, Partial<Settings>> = fields({
  ...networkFields,
  http: v.optional(LocalEndpoint),
  dns: v.optional(LocalEndpoint),
  appSocket: v.optional(AbsolutePath),
});

export const DEFAULT_SETTINGS: Settings = {
  listen: [`/ip4/0.0.0.0/tcp/${DEFAULT_PORT}`, `/ip6/::/tcp/${DEFAULT_PORT}`],
  announce: [],
  peers: [],
  mdns: true,
  relay: false,
};
