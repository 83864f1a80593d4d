import { MINUTE } from '../util/duration.js';
import { until } from '../util/until.js';
import { DIAL_WAIT, type Peering } from './peering.js';

const LONGEST_DOUBT = 5 * MINUTE;
/** A lookup waits this long for a start to end, but only in the first moments of one. */
const BRIEF_WAIT = 1000;

/** The time from a node's start until what it holds can be taken for all there is. It does not come back. */
export class Startup {
  isOver = false;
  /** Settles once the node has done all that it can. It may still be waiting to hear from anyone. */
  readonly caughtUp: Promise<void>;
  readonly #began = performance.now();

  /** @param ownServices settles once the node's own services are advertised, or known not to be fit. */
  constructor(
    private readonly peering: Peering,
    ownServices: Promise<unknown>,
    { mdns, stopping }: { mdns: boolean; stopping: AbortSignal },
  ) {
    const dialled = peering.firstDials({ mdns, patience: DIAL_WAIT });
    this.caughtUp = Promise.all([dialled.then(() => peering.caughtUp()), ownServices]).then(() => {
      if (this.#knowsEnough()) this.#end();
      else void this.#awaitPeer(stopping);
    });
  }

  async briefWait(): Promise<void> {
    const left = this.#began + DIAL_WAIT + BRIEF_WAIT - performance.now();
    if (!this.isOver && left > 0) await until(() => this.isOver, this.peering, 'step', Math.min(left, BRIEF_WAIT));
  }

  async #awaitPeer(stopping: AbortSignal): Promise<void> {
    await until(() => this.#knowsEnough(), this.peering, 'step', LONGEST_DOUBT, stopping);
    if (stopping.aborted) return;
    await this.peering.settle();
    this.#end();
  }

  /** Whether it has heard from a peer that counts, or each of those is known not to be running. */
  #knowsEnough(): boolean {
    const { trust, holdings } = this.peering.replica.registry;
    const { contacts, links, discoveryKeys } = this.peering.peers;
    const expected = contacts.filter(({ key, configured, lastSeen }) => configured || (lastSeen && trust.trusts(key)));
    const heard = [...links.filter((link) => link.isNode && link.introduced).map(({ key }) => key), ...discoveryKeys];
    if (heard.some((key) => trust.trusts(key))) return true;
    return expected.every(
      ({ key = '', refused }) => refused || heard.includes(key) || holdings.get(key)?.presence?.running === false,
    );
  }

  #end(): void {
    this.isOver = true;
    this.peering.emit('step');
  }
}
