import { readlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';

export interface HomePaths {
  home: string;
  identity: string;
  /** The new identity, while a rotation is under way. */
  nextIdentity: string;
  trust: string;
  state: string;
  journal: string;
  /** What the node saw happen to services. */
  history: string;
  /** The home's lock on macOS. */
  lockFile: string;
  /** The home's lock on Linux: a directory of sockets. It is kept out of `state`, which any tool must be able to copy. */
  lockSockets: string;
  socket: string;
  /** Exists from when a node begins to restart until its successor answers. */
  restartMark: string;
  log: string;
  /** From `LEYLINE_SOCKET`: the app socket of a node that takes the place of this home's. */
  appSocket?: string;
}

export function locateHome(flag: string | undefined, env: NodeJS.ProcessEnv): string {
  const config = (): string => env.XDG_CONFIG_HOME || join(process.getBuiltinModule('node:os').homedir(), '.config');
  return resolve(flag || env.LEYLINE_HOME || join(config(), 'leyline'));
}

export function homePaths(directory: string): HomePaths {
  const home = resolve(directory);
  const state = join(home, 'state');
  return {
    home,
    state,
    identity: join(home, 'identity.json'),
    nextIdentity: join(home, 'identity.next.json'),
    trust: join(home, 'trust.json'),
    journal: join(state, 'journal'),
    history: join(state, 'history'),
    lockFile: join(state, 'lock'),
    lockSockets: join(home, 'leyline.lock'),
    socket: join(home, 'leyline.sock'),
    restartMark: join(home, 'leyline.restarting'),
    log: join(home, 'leyline.log'),
  };
}

/** `sun_path` holds 104 bytes on macOS and 108 on Linux, and Node cuts a longer path short without a word. */
export function fitsSocket(path: string): boolean {
  return Buffer.byteLength(path) < 104;
}

/** Where to connect. In a home whose path is too long, `leyline.sock` is a link to a shorter one. */
export function socketTarget({ socket }: HomePaths): string | undefined {
  if (fitsSocket(socket)) return socket;
  try {
    return readlinkSync(socket);
  } catch {
    return undefined;
  }
}
