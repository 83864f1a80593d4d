import type { Contact } from '../sync/contact.js';
import { MINUTE } from '../util/duration.js';
import { until, within } from '../util/until.js';
import { DIAL_WAIT, type Peering } from './peering.js';
import type { Registrar } from './services/registrar.js';
import { followStartingPeers } from './start-rounds.js';

const LONGEST_DOUBT = 5 * MINUTE;
/** A lookup waits this long for a start to end, but only in the first moments of one. */
const BRIEF_WAIT = 1000;
/** More services of its own than this take a node longer to sign than anyone waits. */
const MOST_AWAITED = 10_000;

/** The time from a node's start until what it holds can be taken for all there is. It does not come back. */
export class Startup {
  isOver = false;
  /** Settles once the node has done all that it can. It may still be waiting to hear from anyone. */
  readonly caughtUp: Promise<void>;
  /** The same, but for a node with very many services of its own, which it goes on signing while it answers. */
  readonly ready: Promise<void>;
  readonly #began = performance.now();
  #isWorthWaiting = true;

  /** @param ownServices settles once the node's own services are advertised, or known not to be fit. */
  constructor(
    private readonly peering: Peering,
    private readonly registrar: Registrar,
    private readonly ownServices: Promise<unknown>,
    { mdns, stopping }: { mdns: boolean; stopping: AbortSignal },
  ) {
    const dialled = peering.firstDials({ mdns, patience: DIAL_WAIT });
    const fetched = dialled.then(() => peering.caughtUp());
    const synced = this.#exchangeRounds(fetched, stopping);
    this.caughtUp = Promise.all([synced, ownServices]).then(() => {
      if (this.#knowsEnough()) this.#end();
      else void this.#awaitPeer(stopping);
    });
    this.ready = registrar.byId.size > MOST_AWAITED ? synced.then(() => this.#stopWaiting()) : this.caughtUp;
  }

  /** @param names what the lookup asks for. The node's own services with those names are signed first. */
  async briefWait(names: string[] = []): Promise<void> {
    if (this.isOver) return;
    const left = Math.min(this.#began + DIAL_WAIT + BRIEF_WAIT - performance.now(), BRIEF_WAIT);
    const signed = within(BRIEF_WAIT, this.registrar.startFirst(names));
    if (left > 0) await until(() => !this.#isWorthWaiting, this.peering, 'step', left);
    await signed;
  }

  /** Whether its own services are advertised, or known not to be fit, after a brief wait for that. */
  hasOwnServices(): Promise<boolean> {
    return within(BRIEF_WAIT, this.ownServices);
  }

  /** Peers are told of no progress while a provider may yet redial, though this node's own lookups need not wait for that. */
  async #exchangeRounds(fetched: Promise<void>, stopping: AbortSignal): Promise<void> {
    const { peering } = this;
    peering.replica.announceRound(0);
    await fetched;
    const redialled = until(() => !this.#awaitsRedials(), peering, 'step', DIAL_WAIT, stopping).then(() =>
      peering.caughtUp(),
    );
    const announce = async (round?: number): Promise<void> => {
      await redialled;
      // A stop cuts every wait short.
      if (!stopping.aborted) peering.replica.announceRound(round);
    };
    await followStartingPeers(peering, announce, stopping);
    void announce();
  }

  async #awaitPeer(stopping: AbortSignal): Promise<void> {
    // No dial is left that a lookup could wait for.
    if (this.peering.peers.contacts.every(({ state }) => state !== 'dialling')) this.#stopWaiting();
    await until(() => this.#knowsEnough(), this.peering, 'step', LONGEST_DOUBT, stopping);
    if (stopping.aborted) return;
    await this.peering.settle();
    await followStartingPeers(this.peering, () => undefined, stopping);
    this.#end();
  }

  /** Whether it has heard from a peer that counts, or each of those is known not to be running. */
  #knowsEnough(): boolean {
    const { trust } = this.peering.replica.registry;
    const { contacts, links, discoveryKeys } = this.peering.peers;
    const expected = contacts.filter(({ key, configured, lastSeen }) => configured || (lastSeen && trust.trusts(key)));
    const heard = [...links.filter((link) => link.isNode && link.introduced).map(({ key }) => key), ...discoveryKeys];
    if (heard.some((key) => trust.trusts(key))) return !this.#awaitsRedials();
    // One that was last known to have stopped may have started since.
    const hasAnswered = ({ key = '', refused }: Contact): boolean => refused || heard.includes(key);
    const hasRelay = contacts.some(({ key = '', configured }) => configured && heard.includes(key));
    return expected.every(hasAnswered) && (hasRelay || !contacts.some((contact) => this.#mayBeProviding(contact)));
  }

  /** A provider behind NAT has to dial this node again, and the peer that came first may have no other way to it. */
  #awaitsRedials(): boolean {
    const { peers, replica } = this.peering;
    const isMissing = (contact: Contact): boolean => this.#mayBeProviding(contact) && !replica.reaches(contact.key!);
    return performance.now() - this.#began < DIAL_WAIT && peers.contacts.some(isMissing);
  }

  /** A firewall that rejects looks like a node that has stopped, so a refusal does not outweigh what is remembered. */
  #mayBeProviding({ key = '', isDown }: Contact): boolean {
    const { standing, presence } = this.peering.replica.registry.holdings.get(key) ?? {};
    return standing?.trusted === true && !standing.isReadOnly && presence?.running === true && !isDown;
  }

  #end(): void {
    this.isOver = true;
    this.#stopWaiting();
  }

  #stopWaiting(): void {
    this.#isWorthWaiting = false;
    this.peering.emit('step');
  }
}
