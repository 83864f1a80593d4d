import { setMaxListeners } from 'node:events';
import pLimit from 'p-limit';
import { loadSettings, type SettingFlags } from '../home/config.js';
import { tryLock, type Unlock } from '../home/lock.js';
import { logFileWriter } from '../home/log-file.js';
import { LeylineError, StoppingError, messageOf } from '../util/errors.js';
import { RESTART_KEEP } from '../model/limits.js';
import type { Identity } from '../model/keys.js';
import { createLog, type Log } from '../util/log.js';
import type { Settings } from '../model/settings.js';
import { Home, type HomeOptions } from '../node/home.js';
import { RunningNode } from '../node/running-node.js';
import { StoppedNode } from '../node/stopped-node.js';
import type { Endpoints } from '../operations/operation.js';
import { inTurn } from '../client/turns.js';
import type { Target } from '../client/target.js';
import { markRestart } from '../client/restart-mark.js';
import { callOnce, stopNode } from '../client/socket.js';
import { listenForApps } from '../http/app-socket.js';
import { listenOnPort, listenOnSocket } from '../http/server.js';
import { identityFromEnvironment } from '../client/identity.js';
import type { Backend, Listener } from '../operations/backend.js';
import { statusOf, type Status } from '../operations/node.js';
import { relaxHeap } from './heap.js';

export interface DaemonOptions {
  target: Target;
  flags: SettingFlags;
  jsonLog: boolean;
  /** Where log lines go; by default, the home's log file. */
  writeLog?: (line: string) => void;
  /** Starts the installed version once this one has let go of the home, and resolves when that is ready. */
  startSuccessor(): Promise<void>;
}

/** Settings that libp2p takes only as it starts. */
const NEED_RESTART = ['listen', 'announce', 'mdns', 'share', 'relay'] as const;

/** What `serve` runs: one node, its home's lock, and the ways in to it. The node can be replaced while the rest stay. */
export class Daemon implements Backend {
  readonly log: Log;
  readonly #end = Promise.withResolvers<void>();
  /** Settles when the daemon has stopped, and rejects if a failure stopped it. */
  readonly stopped = this.#end.promise;
  ready?: RunningNode;
  readonly #transitions = pLimit(1);
  readonly #held = new Set<Promise<unknown>>();
  readonly #listeners: { socket?: Listener; appSocket?: Listener; http?: Listener; dns?: Listener } = {};
  #stopping = new AbortController();
  #ending = false;
  /** How it was last asked to stop. */
  #stopOrder?: { keep?: number };
  #settings!: Settings;
  #identity?: Identity;
  #unlock?: Unlock;

  constructor(private readonly options: DaemonOptions) {
    this.log = createLog(options.writeLog ?? logFileWriter(options.target.paths.log), options.jsonLog);
  }

  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  get endpoints(): Endpoints {
    const { socket, appSocket, http, dns } = this.#listeners;
    return { socket: socket?.address, appSocket: appSocket?.address, http: http?.address, dns: dns?.address };
  }

  start(): Promise<Status> {
    return this.#transitions(async () => {
      const { paths, env } = this.options.target;
      try {
        this.#settings = await this.#readSettings();
        this.#identity = identityFromEnvironment(env);
        this.#unlock = await inTurn(paths, async () => {
          const unlock = await tryLock(paths);
          const other = unlock ? undefined : ((await callOnce(paths, 'status', {})) as Status | undefined);
          if (other)
            throw new LeylineError(
              'conflict',
              `a node is already running in ${paths.home} (pid ${other.pid})`,
              'Stop it with "leyline stop", or give another --home.',
            );
          return unlock;
        });
        this.#listeners.socket = await listenOnSocket(paths, this);
        await this.#bindEndpoints(this.#settings, {});
        return statusOf(await this.#serve(this.#settings), this.endpoints);
      } catch (error) {
        await this.#release();
        throw error;
      } finally {
        markRestart(paths, false);
      }
    });
  }

  async node(): Promise<RunningNode> {
    if (this.#ending) throw new StoppingError();
    return this.ready ?? this.#transitions(() => undefined).then(() => this.node());
  }

  async hold<T>(work: (node: RunningNode) => Promise<T>): Promise<T> {
    while (!this.ready || this.#ending) await this.node();
    const running = work(this.ready);
    this.#held.add(running);
    return running.finally(() => this.#held.delete(running));
  }

  whileStopped<T>(change: (node: StoppedNode) => Promise<T>): Promise<T> {
    return this.#transitions(async () => {
      if (this.ready?.home.publisher.isStandingBy)
        throw new LeylineError(
          'conflict',
          'another node is serving under this key, and would be put out',
          'Stop this one first. Then "leyline keys gen --force" gives it a key of its own, and "leyline keys rotate" takes this one from the other.',
        );
      const listen = await this.#closeNode(RESTART_KEEP);
      let home: Home | undefined;
      try {
        home = await Home.open({ ...this.#homeOptions(this.#settings), access: 'write' });
        return await change(new StoppedNode(home));
      } finally {
        await home?.close();
        await this.#resume({ ...this.#settings, listen });
      }
    });
  }

  /** Reads the config and the trust list again. Whatever is bad in them leaves what is running as it was. */
  reload(): Promise<void> {
    return this.#transitions(async () => {
      await this.ready?.home.trustList.reload();
      if (!this.ready) return;
      await this.#adopt(this.ready, await this.#readSettings());
      this.log('info', 'reloaded');
    }).catch((error: unknown) => this.log('error', 'keeping the running settings', { error: messageOf(error) }));
  }

  /** Throws if it cannot listen where it is to, and then goes on listening where it did. */
  async #adopt(node: RunningNode, next: Settings): Promise<void> {
    const old = this.#settings;
    await this.#bindEndpoints(next, old);
    this.#settings = { ...old, http: next.http, dns: next.dns, appSocket: next.appSocket };
    if (NEED_RESTART.some((key) => String(old[key]) !== String(next[key]))) {
      const listen = await this.#closeNode(RESTART_KEEP);
      await this.#serve(String(old.listen) === String(next.listen) ? { ...next, listen } : next).catch(
        async (error: unknown) => {
          await this.#resume({ ...old, listen });
          throw error;
        },
      );
    } else {
      node.home.settings = next;
      node.peering.dial(next.peers);
    }
    this.#settings = next;
  }

  stop(keep?: number): Promise<void> {
    this.#ending = true;
    this.#stopOrder = { keep };
    return this.#transitions(() => this.#leave(keep)).then(this.#end.resolve, this.#end.reject);
  }

  /** For a service manager, which starts the next process itself. */
  stopForRestart(): Promise<void> {
    markRestart(this.options.target.paths, true);
    return this.stop(RESTART_KEEP);
  }

  async restart(): Promise<void> {
    // A successor could not start on bad files or a port that is taken, where this node can go on as it was.
    const [{ listen, http, dns, appSocket }] = await this.hold(async ({ home }) =>
      Promise.all([this.#readSettings(), home.trustList.load()]),
    );
    await this.#transitions(async () => {
      if (this.#ending || !this.ready) throw new StoppingError();
      await this.#adopt(this.ready, { ...this.#settings, listen, http, dns, appSocket });
      this.#ending = true;
      await this.#handOver();
      if (!this.#stopOrder) return;
      // It came too late for this node, and only the successor can withdraw what peers were asked to keep.
      await stopNode(this.options.target.paths, this.#stopOrder.keep);
      throw new StoppingError();
    });
  }

  async #handOver(): Promise<void> {
    const { paths } = this.options.target;
    try {
      markRestart(paths, true);
      await this.#leave(RESTART_KEEP);
      // The successor gets the whole of the wait, however long leaving took.
      markRestart(paths, true);
      await this.options.startSuccessor();
    } catch (error) {
      markRestart(paths, false);
      throw error;
    }
  }

  async #leave(keep: number | undefined): Promise<void> {
    if (this.ready) await this.#closeNode(keep).then(() => this.log('info', 'stopped', { keep }));
    await this.#release();
  }

  #readSettings(): Promise<Settings> {
    const { target, flags } = this.options;
    return loadSettings({ home: target.paths.home, config: target.config, env: target.env, flags });
  }

  #homeOptions(settings: Settings): Omit<HomeOptions, 'access'> {
    return { paths: this.options.target.paths, identity: this.#identity, settings, log: this.log };
  }

  async #serve(settings: Settings): Promise<RunningNode> {
    const node = await RunningNode.start(this.#homeOptions(settings));
    node.peering.network.tunnels.on('busy', relaxHeap);
    this.#stopping = new AbortController();
    setMaxListeners(0, this.stopping);
    const { http, dns } = this.endpoints;
    this.log('info', 'serving', { key: node.home.identity.publicKey, addresses: node.addresses.join(), http, dns });
    this.ready = node;
    return node;
  }

  async #resume(settings: Settings): Promise<void> {
    await this.#serve(settings).catch((error: unknown) => this.#giveUp(error));
  }

  /** With no node to go back to, the daemon ends. */
  async #giveUp(error: unknown): Promise<never> {
    await this.#release();
    this.#end.reject(error);
    throw error;
  }

  /** Lets changes under way finish first. Resolves to the addresses that it listened on, for its successor. */
  async #closeNode(keep?: number): Promise<string[]> {
    const node = this.ready;
    if (!node) throw new StoppingError();
    const listen = node.listening;
    this.ready = undefined;
    await Promise.allSettled(this.#held);
    this.#stopping.abort();
    await node.stop(keep).catch((error: unknown) => this.#giveUp(error));
    return listen;
  }

  async #bindEndpoints(next: Settings, old: Partial<Settings>): Promise<void> {
    const binders = {
      appSocket: listenForApps,
      http: listenOnPort,
      dns: async (endpoint: string, backend: Backend) =>
        (await import('../dns/server.js')).listenForDns(endpoint, backend),
    };
    for (const kind of ['appSocket', 'http', 'dns'] as const) {
      const [endpoint, previous] = [next[kind], this.#listeners[kind]];
      if (endpoint === old[kind]) continue;
      // The old one goes first, since the new address may share its port.
      await previous?.close();
      this.#listeners[kind] = undefined;
      try {
        if (endpoint) this.#listeners[kind] = await binders[kind](endpoint, this);
      } catch (error) {
        if (previous) this.#listeners[kind] = await binders[kind](previous.address, this);
        throw error;
      }
    }
  }

  async #release(): Promise<void> {
    this.#ending = true;
    this.#stopping.abort();
    for (const kind of ['socket', 'appSocket', 'http', 'dns'] as const) {
      await this.#listeners[kind]
        ?.close()
        .catch((error: unknown) => this.log('warn', 'cannot close a listener', { error: messageOf(error) }));
      this.#listeners[kind] = undefined;
    }
    this.#unlock?.();
    this.#unlock = undefined;
  }
}
