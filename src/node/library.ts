import pLimit from 'p-limit';
import * as v from 'valibot';
import { tryLock, type Unlock } from '../home/lock.js';
import { homePaths } from '../home/paths.js';
import { LeylineError } from '../model/errors.js';
import { Identity } from '../model/keys.js';
import { silent } from '../model/log.js';
import { QuerySchema } from '../model/query.js';
import { descriptorIn } from '../model/records.js';
import { fields, read, words } from '../model/schema.js';
import { readService } from '../model/service.js';
import { DEFAULT_SETTINGS, networkFields, type Settings } from '../model/settings.js';
import { mapInSlices } from '../model/slices.js';
import type {
  AllowOptions,
  LeylineOptions,
  ServiceDescriptor,
  ServiceInput,
  ServiceQuery,
  ServiceRegistry,
  WatchEvent,
} from '../model/types.js';
import { lookUp } from './lookup.js';
import { Node } from './node.js';
import { AllowOptionsSchema } from './trust-list.js';

const OptionsSchema = fields({
  ...networkFields,
  home: v.optional(words(4096)),
  privateKey: v.optional(v.string('must be text')),
});

/**
 * A leyline node inside your program. It prints nothing, and keeps the process alive until `stop`.
 * Bad input is rejected with a `LeylineError` that names the field.
 *
 * @example
 * const node = new LeylineNode({ peers: ['10.0.0.5:9876'] });
 * await node.start();
 * await node.allowAgent(theirPublicKey);
 * const reviewers = await node.discoverServices({ tags: ['skill:code-review'] });
 * await node.stop();
 */
export class LeylineNode {
  readonly #settings: Settings;
  readonly #home?: string;
  #identity?: Identity;
  #node?: Node;
  #unlock?: Unlock;
  /** Starts and stops take turns. */
  readonly #inTurn = pLimit(1);

  constructor(options: LeylineOptions = {}) {
    const { home, privateKey, ...settings } = read(OptionsSchema, options, 'options');
    this.#settings = { ...DEFAULT_SETTINGS, ...settings };
    this.#home = home;
    this.#identity =
      privateKey !== undefined
        ? Identity.parse(privateKey, 'options: privateKey')
        : home
          ? undefined
          : Identity.generate();
  }

  /** In hex. With a `home`, it is known once the node has started. */
  get publicKey(): string {
    return (this.#identity ?? this.#running.identity).publicKey;
  }

  get peerId(): string {
    return (this.#identity ?? this.#running.identity).peerId;
  }

  /** Where other nodes can dial this one; empty while it is stopped. */
  get multiaddrs(): string[] {
    return this.#node?.peering?.network.addresses ?? [];
  }

  get #running(): Node {
    if (this.#node) return this.#node;
    throw new LeylineError('no-node', 'the node is not running', 'Call start() first.');
  }

  /** Resolves once the node listens and has caught up with the peers that answered. */
  start(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#node) return;
      const paths = this.#home ? homePaths(this.#home) : undefined;
      this.#unlock = paths && (await tryLock(paths));
      if (paths && !this.#unlock) throw new LeylineError('conflict', `another process is using ${paths.home}`);
      try {
        this.#node = await Node.open({
          paths,
          holdsLock: true,
          identity: this.#identity,
          createsIdentity: true,
          settings: this.#settings,
          log: silent,
        });
        this.#identity = this.#node.identity;
        await (await this.#node.serve()).caughtUp();
      } catch (error) {
        await this.#close();
        throw error;
      }
    });
  }

  /** Withdraws the node's services everywhere, and ends its watchers. */
  stop(): Promise<void> {
    return this.#inTurn(() => this.#close());
  }

  /** Signs and advertises a service under a new ID, and renews it until it is unregistered or the node stops. */
  async registerService(service: ServiceInput): Promise<ServiceDescriptor> {
    const node = this.#running;
    const { descriptors } = await node.registrar.register([readService(service, 'service')], { save: false });
    await node.peering?.acknowledgements();
    return descriptorIn(descriptors[0]!);
  }

  /** Withdraws a service by its ID, or every service of a name. Rejects if there is none. */
  async unregisterService(idOrName: string): Promise<ServiceDescriptor[]> {
    const node = this.#running;
    const { descriptors } = await node.registrar.unregister({ service: read(words(256), idOrName, 'service') });
    await node.peering?.acknowledgements();
    return descriptors.map(descriptorIn);
  }

  /** The matching services of trusted providers, this node among them, ordered by name, provider and ID. */
  async discoverServices(query: ServiceQuery = {}): Promise<ServiceDescriptor[]> {
    return mapInSlices(await lookUp(this.#running, read(QuerySchema, query, 'query')), ({ bytes }) =>
      descriptorIn(bytes),
    );
  }

  /**
   * Yields the current matches, one `synced`, and then each change. It ends when the node stops or the signal fires,
   * and throws if the reader falls so far behind that changes had to be dropped.
   */
  async *watchServices(
    query: ServiceQuery = {},
    { signal }: { signal?: AbortSignal } = {},
  ): AsyncGenerator<WatchEvent, void> {
    const node = this.#running;
    for await (const changes of node.watchers.watch(node.resolve(read(QuerySchema, query, 'query')), signal)) {
      for (const change of changes) {
        if (change.type === 'synced') yield change;
        else if (change.type === 'removed')
          yield { type: change.type, service: descriptorIn(change.descriptor), reason: change.reason! };
        else yield { type: change.type, service: descriptorIn(change.descriptor) };
      }
    }
  }

  /** Accepts a provider's services, given its public key or peer ID. Resolves once they have been fetched. */
  async allowAgent(key: string, options: AllowOptions = {}): Promise<void> {
    const node = this.#running;
    await node.trustList.allow([read(words(128), key, 'key')], read(AllowOptionsSchema, options, 'options'));
    await node.peering?.settle();
  }

  /** Drops a provider's services at once, and refuses them whatever else would allow them. */
  async blockAgent(key: string): Promise<void> {
    await this.#running.trustList.block([read(words(128), key, 'key')]);
  }

  getServiceRegistry(): ServiceRegistry {
    const find = (query: ServiceQuery): ServiceDescriptor[] =>
      this.#node?.registry.find(query).map(({ bytes }) => descriptorIn(bytes)) ?? [];
    return {
      getAll: () => find({}),
      getByTag: (tag) => find({ tags: [tag] }),
      getById: (id) => (id ? find({ id: id.toLowerCase() })[0] : undefined),
    };
  }

  async #close(): Promise<void> {
    const [node, unlock] = [this.#node, this.#unlock];
    this.#node = this.#unlock = undefined;
    await node?.close();
    unlock?.();
  }
}
