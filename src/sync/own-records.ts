import type { Claim } from '../model/claim.js';
import type { Identity } from '../model/keys.js';
import { ofDescriptor, ofNote, ofNotice, type NoteContent, type Presence, type Withdrawal } from '../model/records.js';
import { addressesThatFit, type Located, type ServiceContent } from '../model/service.js';
import { sign, type Signed } from '../model/signing.js';
import type { ServiceDescriptor } from '../model/types.js';
import type { Holding } from '../registry/holding.js';
import type { Registry } from '../registry/registry.js';
import { isRelayed } from '../util/address.js';

export type Locate = (content: ServiceContent, addresses: string[], key: string) => Located;
export type Described = Signed<Omit<ServiceDescriptor, 'signature'>>;

/** What a caller depends on: the first address, which a URL may follow, and the relays. */
const essentials = (addresses: string[]): string => [addresses[0], ...addresses.filter(isRelayed)].join();

/** Puts this node's records together, signs them and stores them. The publisher decides when. */
export class OwnRecords {
  /** Those in descriptors. The presence has the latest. */
  addresses: string[] = [];
  #latestAddresses: string[] = [];

  constructor(
    private readonly identity: Identity,
    private readonly registry: Registry,
    private readonly run: string,
    private readonly locate: Locate,
  ) {}

  get holding(): Holding {
    return this.registry.holding(this.identity.publicKey);
  }

  startAt(addresses: string[]): void {
    this.addresses = this.#latestAddresses = addressesThatFit(addresses);
  }

  /** Returns which records the change outdates. */
  moveTo(all: string[]): 'none' | 'presence' | 'all' {
    const addresses = addressesThatFit(all);
    if (addresses.join() === this.#latestAddresses.join()) return 'none';
    this.#latestAddresses = addresses;
    if (essentials(addresses) === essentials(this.addresses)) return 'presence';
    this.addresses = addresses;
    return 'all';
  }

  describe(id: string, content: ServiceContent, advertisedAt: number): Described {
    const { name, tags, description, ttl } = content;
    const { publicKey: providerPubkey, peerId: providerPeerId } = this.identity;
    return sign(this.identity, {
      id,
      name,
      tags,
      description,
      providerPubkey,
      providerPeerId,
      multiaddrs: this.addresses,
      advertisedAt,
      ttl,
      ...this.locate(content, this.addresses, providerPubkey),
      ...(content.expose && { exposed: true }),
    });
  }

  advertise(id: string, content: ServiceContent | NoteContent, advertisedAt: number): Buffer {
    if ('topic' in content) {
      const provider = this.identity.publicKey;
      const { record, bytes } = sign(this.identity, { kind: 'note', provider, id, advertisedAt, ...content });
      return this.registry.store(ofNote(record), bytes).bytes;
    }
    const { record, bytes } = this.describe(id, content, advertisedAt);
    return this.registry.store(ofDescriptor(record), bytes).bytes;
  }

  withdraw(id: string, lastVersion: number, ttl: number, reason: Withdrawal['reason']): void {
    const { holding, identity, registry } = this;
    const at = Math.max(registry.clock.now(), lastVersion + 1, holding.versionToBeat(id) + 1);
    const until = Math.max(at + ttl, holding.tombstones.get(id)?.until ?? 0);
    const { record, bytes } = sign(identity, { kind: 'withdrawal', provider: holding.key, id, at, until, reason });
    registry.store(ofNotice(record), bytes);
  }

  announce(state: Pick<Presence, 'running' | 'floor' | 'outbid' | 'private'>, toBeat: number): void {
    const version = Math.max(this.registry.clock.now(), toBeat + 1, (this.holding.presence?.version ?? 0) + 1);
    const { record, bytes } = sign(this.identity, { kind: 'presence', ...this.#sender, version, ...state });
    this.registry.store(ofNotice(record), bytes);
  }

  claim(fields: Omit<Claim, 'kind' | 'provider' | 'run' | 'multiaddrs' | 'signature'>): Claim {
    return sign(this.identity, { kind: 'claim', ...this.#sender, ...fields }).record;
  }

  get #sender(): Pick<Presence, 'provider' | 'run' | 'multiaddrs'> {
    return { provider: this.identity.publicKey, run: this.run, multiaddrs: this.#latestAddresses };
  }
}
