import type { ServiceQuery } from '../model/types.js';
import { SECOND } from '../util/duration.js';
import { messageOf } from '../util/errors.js';
import { batches, inSlices } from '../util/slices.js';
import { until, within } from '../util/until.js';
import { Canvass } from './canvass.js';
import type { Certainty } from './certainty.js';
import type { Home } from './home.js';
import type { KnownPeer } from './memory.js';
import type { Gap, Source } from './node.js';
import { Peering, dialOnly } from './peering.js';
import { pendingRestart } from './services/resume.js';

const MDNS_WAIT = SECOND;
const FIND_WAIT = 1.5 * SECOND;
const QUERY_DEADLINE = 60 * SECOND;
/** A command that stays dials the members that it did not need once it has had time to answer. */
const WIDEN_AFTER = 2 * SECOND;

export interface ClientOptions {
  /** Keys to look for in the DHT if no peer has anything of theirs. */
  sought?: string[];
  /** Set where the command itself named peers, so that it fails if none of them answers. */
  needsPeer?: boolean;
  /** Is asked at each change of trust whether this key can no longer read. */
  whyEnded?(): Error | undefined;
  /** Is given the members that were found to be up, as the client stops. */
  remember?(running: KnownPeer[]): Promise<void>;
}

/** What a command that looks things up is on the network, when no node is running for its home. */
export class Client implements Source {
  readonly #canvass: Canvass;
  readonly #ending = new AbortController();
  readonly #reached: Promise<void>;
  readonly #widening?: NodeJS.Timeout;

  private constructor(
    readonly home: Home,
    readonly peering: Peering,
    private readonly options: ClientOptions,
  ) {
    this.#canvass = new Canvass(home, peering);
    this.#reached = this.#canvass.run();
    home.trust.on('change', () => this.#checkStanding());
    if (peering.replica.role === 'follow')
      this.#widening = setTimeout(() => this.#canvass.dialTheRest(), WIDEN_AFTER).unref();
  }

  /** @param role `follow` keeps links open for later changes, and `ask` makes one query. */
  static async start(home: Home, role: 'ask' | 'follow', options: ClientOptions = {}): Promise<Client> {
    const peering = await Peering.start(home, role, dialOnly(home.settings));
    home.trustList.watch();
    return new Client(home, peering, options);
  }

  /** Fires, with the error to report, when this key can no longer read. */
  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  /** Whether it has heard from a peer whose word on what there is can be taken. */
  get isInformed(): boolean {
    return this.#canvass.isInformed;
  }

  get certainty(): Certainty {
    return this.peering.certainty;
  }

  /** Takes in descriptors, as JSON, that came by another way than from a peer. */
  async add(descriptors: string[]): Promise<void> {
    for (const batch of batches(descriptors, 256))
      await this.peering.replica.intake.admit(batch.map((text) => JSON.parse(text) as unknown));
  }

  async refresh(query: ServiceQuery, wait = Infinity): Promise<Gap[]> {
    const { peering } = this;
    await this.#offerOwn(query);
    await this.#reachPeers(wait);
    this.ended.throwIfAborted();
    const gaps = this.#canvass.gaps();
    if (peering.replica.role === 'ask') gaps.push(...(await this.#ask(query)));
    else gaps.push(...(await peering.refresh(query)));
    return this.hasPeer ? gaps : [...gaps, { kind: 'no-peer' }];
  }

  /** Throws if it needs one of its configured peers, and none has answered. */
  requirePeer(): void {
    const { length } = this.home.settings.peers;
    if (this.options.needsPeer && this.peering.unanswered.length === length) throw this.peering.noPeerError();
  }

  async stop(): Promise<void> {
    clearTimeout(this.#widening);
    const { running } = this.#canvass;
    await this.peering.stop();
    await this.home.close();
    await this.options.remember?.(running);
  }

  get hasPeer(): boolean {
    const { links, discoveryKeys } = this.peering.peers;
    return links.length + discoveryKeys.length + this.peering.network.asked.length > 0;
  }

  #checkStanding(): void {
    const error = this.options.whyEnded?.();
    if (error) this.#ending.abort(error);
  }

  /** Without a node to run its check, a service counts as well only while peers have been asked to keep it. */
  async #offerOwn(query: ServiceQuery): Promise<void> {
    const { registrar, publisher } = this.home;
    const kept = new Set(pendingRestart(this.home)?.passing);
    const fit = await registrar.matching(
      { ...query, limit: undefined },
      ({ id, drained, service }) => drained === undefined && (!service.check || kept.has(id)),
    );
    await inSlices(fit, ({ id, service }) => publisher.offer(id, service));
  }

  async #reachPeers(patience: number): Promise<void> {
    const { peering } = this;
    const { mdns, peers } = this.home.settings;
    await (patience === Infinity ? this.#reached : within(patience, this.#reached));
    if (!mdns || peers.length > 0 || this.hasPeer) return;
    if (await until(() => this.hasPeer, peering, 'step', Math.min(patience, MDNS_WAIT)))
      await peering.firstDials({ mdns: true });
  }

  async #ask(query: ServiceQuery): Promise<Gap[]> {
    const { network } = this.peering;
    const gaps: Gap[] = [];
    const done = new Set<unknown>();
    const askNewcomers = (): Promise<unknown> =>
      Promise.all(
        network.asked
          .filter((connection) => !done.has(connection))
          .map(async (connection) => {
            done.add(connection);
            await network.discovery
              .query(connection, query, AbortSignal.timeout(QUERY_DEADLINE))
              .catch((error: unknown) =>
                gaps.push({ kind: 'cut-short', address: connection.remoteAddr.toString(), reason: messageOf(error) }),
              );
          }),
      );
    await askNewcomers();
    const { holdings } = this.home.registry;
    const missing = (this.options.sought ?? []).filter(
      (key) => !holdings.get(key)?.services.size && !network.connections.to(key),
    );
    if (missing.length === 0 || done.size === 0) return gaps;
    await Promise.all(missing.map((key) => network.finder.find(key, FIND_WAIT)));
    await this.peering.firstDials();
    await askNewcomers();
    return gaps;
  }
}
