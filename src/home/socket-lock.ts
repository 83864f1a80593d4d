/**
 * A lock made of Unix sockets, since Node has no call that locks a file. Whoever wants it puts a listening socket in
 * the lock's directory, and has it if no other socket there is listening. Of two who try at once, the later to look
 * sees the other. The kernel closes a socket when its process ends, and a socket's path leads to it from any container.
 */
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, renameSync, rmSync, statfsSync } from 'node:fs';
import { createServer } from 'node:net';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isListening } from '../system/unix-socket.js';
import { LeylineError, codeOf } from '../util/errors.js';
import { randomId } from '../util/random.js';
import { fitsSocket } from './paths.js';

export type Unlock = () => void;

/** A socket refuses connections between `bind` and `listen`, so it has this ending until it listens. */
const UNREADY = '~';
const MOST_TRIES = 20;
/** NFS, SMB, CIFS, SMB2 and Ceph, as statfs(2) numbers them. */
const NETWORK_FILE_SYSTEMS = [0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x00c36400];
const HOST = hostname()
  .replace(/[^\w.-]/g, '')
  .slice(0, 48);

class LockDirectory {
  readonly #descriptor: number;

  constructor(private readonly path: string) {
    this.#descriptor = openSync(path, 'r');
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  /** Whether another socket is listening. Those that have been left behind are removed. */
  async hasRival(own?: string): Promise<boolean> {
    for (const name of readdirSync(this.path).filter((each) => each !== own)) {
      this.#refuseIfRemote(name);
      if (await isListening(this.#addressOf(name))) return true;
      rmSync(join(this.path, name), { force: true });
    }
    return false;
  }

  /** Resolves to undefined if a rival took the new socket for one left behind. */
  async enter(name: string): Promise<Unlock | undefined> {
    const server = createServer((socket) => socket.destroy()).unref();
    const leave = (): void => {
      server.close();
      try {
        rmSync(join(this.path, name), { force: true });
      } catch {
        // Closed, it holds nothing, and the next to come removes it.
      }
    };
    try {
      // The directory is private. Its owner must be able to try a socket that root has left there.
      server.listen({ path: this.#addressOf(name + UNREADY), exclusive: true, writableAll: true });
      await once(server, 'listening');
      renameSync(join(this.path, name + UNREADY), join(this.path, name));
      // A connection that cannot be accepted has shown its maker all that it wanted to know.
      server.on('error', () => undefined);
      return leave;
    } catch (error) {
      leave();
      if (codeOf(error) === 'ENOENT') return undefined;
      throw error;
    }
  }

  #addressOf(name: string): string {
    const direct = join(this.path, name);
    return fitsSocket(direct) ? direct : `/proc/self/fd/${this.#descriptor}/${name}`;
  }

  /** Another machine's socket refuses connections whether or not its process lives. */
  #refuseIfRemote(name: string): void {
    const host = name.replace(UNREADY, '').split('@')[1];
    if (host === HOST || !NETWORK_FILE_SYSTEMS.includes(statfsSync(this.path).type)) return;
    throw new LeylineError(
      'conflict',
      `the host ${host} is using this home`,
      `Give each host a home of its own. If leyline is not running there, remove ${join(this.path, name)}`,
    );
  }
}

export async function trySocketLock(path: string): Promise<Unlock | undefined> {
  const directory = new LockDirectory(path);
  try {
    for (let tries = 0; tries < MOST_TRIES && !(await directory.hasRival()); tries++) {
      const name = `${randomId().slice(0, 16)}@${HOST}`;
      const leave = await directory.enter(name);
      let isAlone = false;
      try {
        isAlone = leave !== undefined && !(await directory.hasRival(name));
      } finally {
        if (!isAlone) leave?.();
      }
      if (isAlone) return leave;
      // Each may have seen the other, and given way.
      await sleep(Math.random() * 10);
    }
    return undefined;
  } finally {
    directory.close();
  }
}
