import type { ServiceQuery } from '../model/types.js';
import { SECOND } from '../util/duration.js';
import { messageOf } from '../util/errors.js';
import { batches, inSlices } from '../util/slices.js';
import { until } from '../util/until.js';
import type { Certainty } from './certainty.js';
import type { Home } from './home.js';
import type { Gap, Source } from './node.js';
import { DIAL_WAIT, Peering, dialOnly } from './peering.js';

const MDNS_WAIT = SECOND;
const FIND_WAIT = 1.5 * SECOND;
const QUERY_DEADLINE = 60 * SECOND;
const MOST_NAMED = 3;

/** What a command that looks things up is on the network, when no node is running for its home. */
export class Client implements Source {
  private constructor(
    readonly home: Home,
    readonly peering: Peering,
    private readonly sought: string[],
  ) {}

  /**
   * @param role `follow` keeps links open for later changes, and `ask` makes one query.
   * @param sought keys to look for in the DHT if no peer has anything of theirs.
   */
  static async start(home: Home, role: 'ask' | 'follow', sought: string[]): Promise<Client> {
    const peering = await Peering.start(home, role, dialOnly(home.settings));
    peering.dialKnown();
    home.trustList.watch();
    return new Client(home, peering, sought);
  }

  get certainty(): Certainty {
    return this.peering.replica.isCutOff ? 'cut-off' : 'current';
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
    const gaps = peering.unanswered.map((each): Gap => ({ kind: 'no-answer', ...each }));
    if (peering.replica.role === 'ask') gaps.push(...(await this.#ask(query)));
    else await peering.briefWait();
    if (this.hasPeer) return gaps;
    const remembered = peering.peers.contacts
      .filter(({ configured, lastError }) => !configured && lastError)
      .map(({ addresses, lastError }): Gap => ({ kind: 'no-answer', address: addresses[0]!, reason: lastError! }));
    return [...gaps, ...remembered.slice(0, MOST_NAMED), { kind: 'no-peer' }];
  }

  /** Throws if peers are configured and none of them has answered. */
  requirePeer(): void {
    const { length } = this.home.settings.peers;
    if (length > 0 && this.peering.unanswered.length === length) throw this.peering.noPeerError();
  }

  async stop(): Promise<void> {
    await this.peering.stop();
    await this.home.close();
  }

  get hasPeer(): boolean {
    const { links, discoveryKeys } = this.peering.peers;
    return links.length + discoveryKeys.length + this.peering.network.asked.length > 0;
  }

  /** Checks are run by a running node; without one, a checked service is not known to be well. */
  async #offerOwn(query: ServiceQuery): Promise<void> {
    const { registrar, publisher } = this.home;
    const fit = await registrar.matching(
      { ...query, limit: undefined },
      ({ drained, service }) => drained === undefined && !service.check,
    );
    await inSlices(fit, ({ id, service }) => publisher.offer(id, service));
  }

  async #reachPeers(patience: number): Promise<void> {
    const { peering } = this;
    const { mdns, peers } = this.home.settings;
    // Every peer is waited for, even in a fleet: one that has answered may block, or be cut off from, one that is slow.
    await peering.firstDials({ patience: Math.min(patience, DIAL_WAIT) });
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
    const missing = this.sought.filter((key) => !holdings.get(key)?.services.size && !network.connections.to(key));
    if (missing.length === 0 || done.size === 0) return gaps;
    await Promise.all(missing.map((key) => network.finder.find(key, FIND_WAIT)));
    await this.peering.firstDials();
    await askNewcomers();
    return gaps;
  }
}
