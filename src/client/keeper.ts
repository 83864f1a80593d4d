import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { StoreChange } from '../home/store.js';
import { tryLock } from '../home/lock.js';
import type { HomePaths } from '../home/paths.js';
import { Home } from '../node/home.js';
import { changesOfPeers, type KnownPeer } from '../node/memory.js';
import { learnInSlices } from '../trust/learning.js';
import { SECOND } from '../util/duration.js';
import { messageOf } from '../util/errors.js';
import { silent } from '../util/log.js';
import { printable } from '../util/text.js';
import { statusIn } from './socket.js';

const LOCK_WAIT = 2 * SECOND;
const LOCK_POLL = 20;

/**
 * Saves what a command learns while no node is running, so that a revocation is not forgotten when it ends. The home's
 * lock is taken only for the write, and only if there is news.
 */
export class Keeper {
  readonly #inTurn = pLimit(1);
  #hasNews = false;

  /** @param home open for reading. */
  constructor(
    private readonly home: Home,
    private readonly paths: HomePaths,
  ) {
    home.trust.on('learn', () => {
      this.#hasNews = true;
      void this.#save([]);
    });
  }

  /** The answer stands even if the home cannot be written, as on a read-only file system. */
  async finish(running: KnownPeer[]): Promise<void> {
    const failure = await this.#save(running);
    if (failure) process.stderr.write(`warning: cannot save what was learned of the fleet: ${printable(failure)}\n`);
  }

  /** Resolves to why it could not, if it could not. */
  #save(running: KnownPeer[]): Promise<string | undefined> {
    return this.#inTurn(async () => {
      const peers = changesOfPeers(this.home.store, running);
      if (!this.#hasNews && peers.length === 0) return undefined;
      const hadNews = this.#hasNews;
      this.#hasNews = false;
      return this.#write(peers).then(
        () => undefined,
        (error: unknown) => {
          this.#hasNews ||= hadNews;
          return hadNews ? messageOf(error) : undefined;
        },
      );
    });
  }

  async #write(peers: StoreChange[]): Promise<void> {
    const { paths } = this;
    if (!existsSync(paths.home)) return;
    for (const deadline = performance.now() + LOCK_WAIT; performance.now() < deadline; await sleep(LOCK_POLL)) {
      const unlock = await tryLock(paths);
      if (unlock) return this.#writeLocked(peers).finally(unlock);
      // A node learns for itself.
      if (await statusIn(paths)) return;
    }
    throw new Error('another process holds the home');
  }

  /** The home is opened anew, since another command may have changed it. */
  async #writeLocked(peers: StoreChange[]): Promise<void> {
    const { identity, identityIsStored, settings, trust } = this.home;
    const given = identityIsStored ? undefined : identity;
    const writable = await Home.open({ paths: this.paths, access: 'write', identity: given, settings, log: silent });
    try {
      await learnInSlices(writable.trust, trust.current);
      // It also fails if what was learned, which is written first, cannot be.
      await writable.store.commit(peers);
    } finally {
      await writable.close();
    }
  }
}
