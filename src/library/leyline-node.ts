import type { Duplex } from 'node:stream';
import pLimit from 'p-limit';
import * as v from 'valibot';
import { tryLock, type Unlock } from '../home/lock.js';
import { homePaths } from '../home/paths.js';
import { LeylineError } from '../util/errors.js';
import { Identity } from '../model/keys.js';
import { silent } from '../util/log.js';
import { QuerySchema } from '../model/query.js';
import { descriptorIn } from '../model/records.js';
import { fields, read, words } from '../util/schema.js';
import { readService } from '../model/service.js';
import { DEFAULT_SETTINGS, networkFields, type Settings } from '../model/settings.js';
import { mapInSlices } from '../util/slices.js';
import type {
  AllowOptions,
  LeylineOptions,
  ServiceDescriptor,
  ServiceInput,
  ServiceQuery,
  ServiceRegistry,
  WatchEvent,
} from '../model/types.js';
import { doubtOf, known, lookUp } from '../node/lookup.js';
import { RunningNode } from '../node/running-node.js';
import { changeLine } from '../registry/watchers.js';
import { serviceOperations } from '../operations/services.js';
import { trustOperations } from '../operations/trust.js';
import { AllowOptionsSchema } from '../node/fleet/trust-list.js';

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
  #node?: RunningNode;
  #unlock?: Unlock;
  /** Starts and stops take turns. */
  readonly #inTurn = pLimit(1);

  constructor(options: LeylineOptions = {}) {
    const { home, privateKey, ...settings } = read(OptionsSchema, options, 'options');
    this.#settings = { ...DEFAULT_SETTINGS, ...settings };
    this.#home = home;
    if (privateKey !== undefined) this.#identity = Identity.parse(privateKey, 'options: privateKey');
    else if (!home) this.#identity = Identity.generate();
  }

  /** In hex. With a `home`, it is known once the node has started. */
  get publicKey(): string {
    return (this.#identity ?? this.#running.home.identity).publicKey;
  }

  get peerId(): string {
    return (this.#identity ?? this.#running.home.identity).peerId;
  }

  /** Where other nodes can dial this one; empty while it is stopped. */
  get multiaddrs(): string[] {
    return this.#node?.addresses ?? [];
  }

  /** False while the node is starting or cut off, when its answers may be stale. */
  get isCurrent(): boolean {
    return this.#node?.certainty === 'current';
  }

  get #running(): RunningNode {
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
        this.#node = await RunningNode.start({
          paths,
          identity: this.#identity,
          settings: this.#settings,
          log: silent,
        });
        this.#identity = this.#node.home.identity;
        await this.#node.startup.caughtUp;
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
    const services = [readService(service, 'service')];
    const { items } = await serviceOperations.register.run(this.#running, { services, save: false }, {});
    return descriptorIn(items[0]!);
  }

  /** Withdraws a service by its ID, or every service of a name. Rejects if there is none. */
  async unregisterService(idOrName: string): Promise<ServiceDescriptor[]> {
    const service = read(words(256), idOrName, 'service');
    return (await serviceOperations.unregister.run(this.#running, { service }, {})).items.map(descriptorIn);
  }

  /**
   * The matching services of trusted providers, this node among them, ordered by name, provider and ID.
   * Rejects with `not-current` if it has none and cannot know that there are none.
   */
  async discoverServices(query: ServiceQuery = {}): Promise<ServiceDescriptor[]> {
    const found = known(await lookUp(this.#running, read(QuerySchema, query, 'query')));
    return mapInSlices(found, ({ bytes }) => descriptorIn(bytes));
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
    for await (const changes of node.watch(read(QuerySchema, query, 'query'), { signal })) {
      for (const change of changes) yield JSON.parse(Buffer.concat(changeLine(change)).toString()) as WatchEvent;
    }
  }

  /**
   * Opens a connection to an exposed service of this whole name, trying each instance until one accepts.
   * The stream emits `end` only if the service ended it; a cut is an error. Call `end()` or `destroy()` when done.
   *
   * @example
   * const socket = await node.connect('redis', { tags: ['primary'] });
   * socket.end('PING\r\n').pipe(process.stdout);
   */
  async connect(name: string, query: ServiceQuery = {}): Promise<Duplex> {
    return this.#running.caller.open({ ...read(QuerySchema, query, 'query'), name: read(words(256), name, 'name') });
  }

  /** Accepts a provider's services, given its public key or peer ID. Resolves once they have been fetched. */
  async allowAgent(key: string, options: AllowOptions = {}): Promise<void> {
    const args = { keys: [read(words(128), key, 'key')], terms: read(AllowOptionsSchema, options, 'options') };
    await trustOperations.allow.run(this.#running, args, {});
  }

  /** Drops a provider's services at once, and refuses them whatever else would allow them. */
  async blockAgent(key: string): Promise<void> {
    await trustOperations.block.run(this.#running, { keys: [read(words(128), key, 'key')] }, {});
  }

  getServiceRegistry(): ServiceRegistry {
    const find = (query: ServiceQuery): ServiceDescriptor[] => {
      const node = this.#node;
      const found = node ? known({ found: node.home.registry.find(query), doubt: doubtOf(node, query) }) : [];
      return found.map(({ bytes }) => descriptorIn(bytes));
    };
    return {
      getAll: () => find({}),
      getByTag: (tag) => find({ tags: [tag] }),
      getById: (id) => (id ? find({ id: id.toLowerCase() })[0] : undefined),
    };
  }

  async #close(): Promise<void> {
    const [node, unlock] = [this.#node, this.#unlock];
    this.#node = this.#unlock = undefined;
    await node?.stop();
    unlock?.();
  }
}
