import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../model/settings.js';
import type { ServiceQuery } from '../model/types.js';
import { SECOND } from '../util/duration.js';
import { LeylineError } from '../util/errors.js';
import type { FleetHost } from '../net/fleet.js';
import type { Network } from '../net/network.js';
import type { Link } from '../sync/link.js';
import type { Replica } from '../sync/replica.js';
import { TIMING } from '../sync/timing.js';
import type { Role } from '../sync/context.js';
import type { Certainty } from './certainty.js';
import { isAloneInItsTime } from './clock-agreement.js';
import type { Home } from './home.js';
import { recallPeers } from './memory.js';
import type { Gap, Peers } from './node.js';
import { until, within } from '../util/until.js';

/** How long a lookup waits for a sync in flight, counted from when the sync began, so that a long one delays few. */
const BRIEF_WAIT = 250;
const BRIEF_RECORDS = 500;
const LONGEST_CATCH_UP = 60 * SECOND;
const FIRST_DIALS_WAIT = 1.5 * SECOND;
/** Time for mDNS answers to come in, on any LAN. */
const MDNS_ROUND = 150;
/** A little over a dial's own deadline. */
export const DIAL_WAIT = 3.5 * SECOND;
export const TWIN_REPORT_LASTS = 3 * TIMING.contest;

/** How connected peers took a change. */
export interface Acknowledgements {
  peers: number;
  acknowledged: number;
  /** Peers that were sent it by the discovery protocol, which has no acknowledgement. */
  unconfirmed: number;
  /** Peers that answered but do not show the change, and why. */
  refusals: { publicKey: string; reason: string }[];
}

/** A command's settings: it neither listens nor relays. */
export function dialOnly(settings: Settings, { mdns } = { mdns: settings.mdns }): Settings {
  return { ...settings, listen: [], announce: [], relay: false, mdns };
}

/** A home's life on the network: it keeps time for the replica and the mesh, and lets callers wait for them. */
export class Peering extends EventEmitter<{ step: [] }> {
  #timer?: NodeJS.Timeout;
  #isStopped = false;
  /** A peer is heard before the services that expired meanwhile have come again, so a cut lasts until they have. */
  #cut?: 'open' | 'healing';
  #working?: NodeJS.Immediate;
  /** When the sync in flight began, and the count of admitted records then. */
  #sync?: { since: number; admitted: number };
  #twin?: { addresses: string[]; until: number };

  private constructor(
    private readonly home: Home,
    readonly network: Network,
    readonly replica: Replica,
    private readonly fleetHost: FleetHost,
  ) {
    super();
    const { log } = home;
    this.setMaxListeners(0);
    this.#setTimer();
    replica.on('sooner', () => this.#setTimer());
    const step = (): void => {
      this.#noteSync();
      this.#noteCut();
      this.emit('step');
    };
    const twin = (addresses: string[]): void => {
      if (!this.peers.twin) log('error', 'another node is running with this key', { addresses: addresses.join() });
      this.#twin = { addresses, until: performance.now() + TWIN_REPORT_LASTS };
    };
    replica.on('step', step);
    network.on('twin', twin).mesh.on('dialled', step);
    replica.twins.on('twin', twin).on('standby', (isStandingBy) => this.#noteStandby(isStandingBy));
    replica.publisher.on('twin', twin).on('backlog', () => this.#work());
    replica.registry.on('backlog', () => this.#work());
    replica.on('clock', (change) => log('warn', 'the clock was stepped', { change }));
    replica.on('linked', ({ key, isNode, trusted }) => isNode && log('info', 'peer connected', { key, trusted }));
  }

  /** Resolves once it listens and takes streams. It dials nobody until it is told whom. */
  static async start(home: Home, role: Role, settings: Settings): Promise<Peering> {
    const { Network } = await import('../net/network.js');
    const { identity, log, issuer } = home;
    const replica = home.replicate(role);
    const fleetHost: FleetHost = { redeem: (key, join) => issuer.redeem(key, join) };
    const network = new Network({ identity, replica, settings, log, fleetHost });
    await network.start().catch(async (error: unknown) => {
      await network.stop();
      throw error;
    });
    return new Peering(home, network, replica, fleetHost);
  }

  get peers(): Peers {
    return {
      contacts: this.network.mesh.contacts,
      links: this.replica.openLinks,
      discoveryKeys: this.network.discoveryPeers.keys,
      twin: this.#twin && performance.now() < this.#twin.until ? this.#twin.addresses : undefined,
    };
  }

  /** What its peers show of whether it can know what there is. */
  get certainty(): Certainty {
    const { publisher, isCutOff, isRecovering, lost, waking } = this.replica;
    if (publisher.isStandingBy) return 'standby';
    if (isCutOff || isRecovering || this.#cut || lost.isCutOff || waking.isOutOfTouch) return 'cut-off';
    return isAloneInItsTime(this.replica, this.network) ? 'clock-skew' : 'current';
  }

  /** The configured peers that could not be reached. */
  get unanswered(): { address: string; reason: string }[] {
    return this.network.mesh.contacts
      .filter(({ configured, lastError, key }) => configured && (lastError || !key))
      .map(({ addresses, lastError }) => ({ address: addresses[0]!, reason: lastError ?? 'timed out' }));
  }

  noPeerError(prefix = ''): LeylineError {
    const failures = this.unanswered.map(({ address, reason }) => `${address} (${reason})`);
    return new LeylineError(
      'no-peer',
      `${prefix}no peer answered: ${failures.join(', ')}`,
      'Check the address, and that "leyline serve" is running there.',
    );
  }

  /** Until this is called, a member that asks is told that what this node holds may not be all there is. */
  vouchWhen(isCurrent: FleetHost['isCurrent']): void {
    this.fleetHost.isCurrent = isCurrent;
  }

  /** Makes these the configured peers. */
  dial(peers: string[]): void {
    this.network.mesh.configure(peers);
    this.network.beginDialling();
  }

  /** Dials the peers that the home is configured with, remembers or allows. */
  dialKnown(): void {
    const { store, registry, settings } = this.home;
    recallPeers(store, registry, this.network.mesh);
    this.network.mesh.suggestAllowed();
    this.dial(settings.peers);
  }

  /** Whether a sync is in flight that is too long, or too large, for lookups to wait for. */
  get isBehind(): boolean {
    if (!this.#sync) return false;
    return (
      performance.now() - this.#sync.since >= BRIEF_WAIT ||
      this.replica.intake.counts.admitted - this.#sync.admitted > BRIEF_RECORDS ||
      this.replica.backlog > 2 * BRIEF_RECORDS
    );
  }

  /** Whether the registry alone is the whole answer: no sync is in flight, and no peer has to be asked. */
  get isIdle(): boolean {
    const { isSyncing, waking } = this.replica;
    return !isSyncing && !waking.hasJustWoken && this.network.discoveryPeers.keys.length === 0;
  }

  /** Undefined when there is nothing to wait for. */
  briefWait(): Promise<unknown> | undefined {
    this.#noteSync();
    return this.#sync && !this.isBehind
      ? until(() => !this.#sync || this.isBehind, this, 'step', BRIEF_WAIT)
      : undefined;
  }

  /** Waits briefly for a sync in flight, and asks the peers that do not sync. */
  async refresh(query: ServiceQuery): Promise<Gap[]> {
    const { waking } = this.replica;
    if (waking.hasJustWoken) await until(() => !waking.hasJustWoken, this, 'step', TIMING.ping + TIMING.wake);
    const [, shortfalls = []] = await Promise.all([this.briefWait(), this.network.discoveryPeers.lookUp(query)]);
    return shortfalls;
  }

  /** Waits until each peer that is being tried for the first time has answered or failed. */
  async firstDials({ mdns = false, patience = FIRST_DIALS_WAIT } = {}): Promise<void> {
    if (mdns) await sleep(MDNS_ROUND);
    const { mesh } = this.network;
    mesh.dialDue();
    await until(() => !mesh.contacts.some(({ isOnFirstDial }) => isOnFirstDial), this, 'step', patience);
  }

  /** Waits for every sync in flight, for as long as records keep coming faster than renewals alone would. */
  async caughtUp(): Promise<void> {
    const { counts } = this.replica.intake;
    const deadline = performance.now() + LONGEST_CATCH_UP;
    for (let before = -Infinity; counts.admitted - before > BRIEF_RECORDS && performance.now() < deadline;) {
      before = counts.admitted;
      if (await until(() => !this.replica.isSyncing, this, 'step', TIMING.stalled)) return;
    }
  }

  /** Waits for peers to have handled all that was sent to them. One that is already late is counted but not waited for. */
  async acknowledgements(
    patience: number = TIMING.acknowledge,
    links: Link[] = this.replica.openLinks.filter((link) => link.isNode || !link.hello),
  ): Promise<Acknowledgements> {
    const { discoveryPeers } = this.network;
    const result: Acknowledgements = {
      peers: links.length + discoveryPeers.keys.length,
      acknowledged: 0,
      unconfirmed: 0,
      refusals: [],
    };
    const answers = links
      .filter((link) => link.isPrompt || patience > TIMING.acknowledge)
      .map(async (link) => {
        const ack = await link.barrier();
        if (ack?.refusal) result.refusals.push({ publicKey: link.key, reason: ack.refusal });
        else if (ack) result.acknowledged++;
      });
    if (result.peers > links.length)
      answers.push(discoveryPeers.flush().then((keys) => void (result.unconfirmed += keys.length)));
    if (answers.length > 0) await within(patience, Promise.all(answers));
    return { ...result, refusals: [...result.refusals] };
  }

  /** After a change of trust: both ends have acted on it, and what it lets in has been fetched. */
  async settle(): Promise<void> {
    await this.acknowledgements();
    await this.firstDials();
    await this.network.discoveryPeers.lookUp({});
    await this.caughtUp();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    clearImmediate(this.#working);
    await this.network.stop();
  }

  #noteSync(): void {
    const { isSyncing, intake } = this.replica;
    this.#sync = isSyncing ? (this.#sync ?? { since: performance.now(), admitted: intake.counts.admitted }) : undefined;
  }

  #noteStandby(isStandingBy: boolean): void {
    if (isStandingBy)
      return this.home.log('error', 'standing by: no services are offered until the other node is gone');
    this.#twin = undefined;
    this.home.log('warn', 'taking over: the other node with this key is gone');
  }

  #noteCut(): void {
    if (this.replica.isCutOff) this.#cut = 'open';
    else if (this.#cut === 'open') void this.#heal();
  }

  async #heal(): Promise<void> {
    this.#cut = 'healing';
    await this.settle();
    if (this.#cut === 'healing') this.#cut = undefined;
    this.emit('step');
  }

  #tick(): void {
    if (this.replica.tick()) this.#work();
    this.network.tick();
    this.#setTimer();
  }

  #setTimer(): void {
    clearTimeout(this.#timer);
    if (!this.#isStopped) this.#timer = setTimeout(() => this.#tick(), Math.ceil(this.replica.schedule.untilTick));
  }

  #work(): void {
    this.#working ??= setImmediate(() => {
      this.#working = undefined;
      if (this.replica.work()) this.#work();
    });
  }
}
