import { closeSync, constants, openSync, rmdirSync, statSync } from 'node:fs';
import { mkdir, readFile, unlink } from 'node:fs/promises';
import { LeylineError, codeOf } from '../util/errors.js';
import { giveToOwner, makePrivateDirectory, storageError } from './files.js';
import type { HomePaths } from './paths.js';
import { trySocketLock, type Unlock } from './socket-lock.js';

export type { Unlock };

/** From macOS's fcntl.h: `open` also takes an `flock`. */
const O_EXLOCK = 0x20;

/** Sockets would not do here: one whose process is suspended soon refuses connections, as a dead one does. */
function lockOnMacOs(path: string): Unlock | undefined {
  try {
    const descriptor = openSync(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NONBLOCK | O_EXLOCK, 0o600);
    giveToOwner(path);
    return () => closeSync(descriptor);
  } catch (error) {
    if (codeOf(error) === 'EAGAIN') return undefined;
    throw error;
  }
}

/** Version 0.1 locked this file on Linux too. Node cannot take such a lock, but proc_locks(5) shows who has one. */
async function isFileLocked(path: string): Promise<boolean> {
  const file = statSync(path, { throwIfNoEntry: false, bigint: true });
  if (!file) return false;
  const locks = await readFile('/proc/locks', 'latin1').catch(() => '');
  return new RegExp(`OFDLCK +ADVISORY +WRITE .*:${file.ino} 0 EOF`).test(locks);
}

/** Version 0.1 would see no lock, and take the node's socket away. A directory in its file's place keeps it out. */
async function lockOnLinux({ lockFile, lockSockets, state }: HomePaths): Promise<Unlock | undefined> {
  if (await isFileLocked(lockFile)) return undefined;
  if (await makePrivateDirectory(lockSockets)) giveToOwner(lockSockets, state);
  const unlock = await trySocketLock(lockSockets);
  if (!unlock) return undefined;
  // These may fail: on a full disk the node must still start.
  await unlink(lockFile).catch(() => undefined);
  await mkdir(lockFile, 0o700).catch(() => undefined);
  return () => {
    try {
      rmdirSync(lockFile);
    } catch {
      // It was never made, or the home has gone.
    }
    unlock();
  };
}

/** Takes the home's lock, if it is free. The kernel releases it when the process ends, however that happens. */
export async function tryLock(paths: HomePaths): Promise<Unlock | undefined> {
  await makePrivateDirectory(paths.home);
  if (await makePrivateDirectory(paths.state)) giveToOwner(paths.state);
  try {
    return process.platform === 'darwin' ? lockOnMacOs(paths.lockFile) : await lockOnLinux(paths);
  } catch (error) {
    throw error instanceof LeylineError ? error : storageError('write', paths.home, error);
  }
}
