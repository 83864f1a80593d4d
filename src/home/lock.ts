import { closeSync, constants, lstatSync, openSync } from 'node:fs';
import { readFile, unlink } from 'node:fs/promises';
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

/** The format is that of proc_locks(5). */
async function isFileLocked(inode: bigint): Promise<boolean> {
  const locks = await readFile('/proc/locks', 'latin1').catch(() => '');
  return new RegExp(`OFDLCK +ADVISORY +WRITE .*:${inode} 0 EOF`).test(locks);
}

/** In a home from 0.1 the lock is a file. Once that is free a directory takes its place, which keeps 0.1 out in turn. */
async function lockOnLinux(path: string): Promise<Unlock | undefined> {
  const found = lstatSync(path, { throwIfNoEntry: false, bigint: true });
  if (found?.isFile()) {
    if (await isFileLocked(found.ino)) return undefined;
    // Another process may have replaced it first. Any other failure shows in the next step.
    await unlink(path).catch(() => undefined);
  }
  await makePrivateDirectory(path);
  giveToOwner(path);
  return trySocketLock(path);
}

/** Takes the home's lock, if it is free. The kernel releases it when the process ends, however that happens. */
export async function tryLock(paths: HomePaths): Promise<Unlock | undefined> {
  await makePrivateDirectory(paths.home);
  if (await makePrivateDirectory(paths.state)) giveToOwner(paths.state);
  try {
    return process.platform === 'darwin' ? lockOnMacOs(paths.lock) : await lockOnLinux(paths.lock);
  } catch (error) {
    throw error instanceof LeylineError ? error : storageError('write', paths.lock, error);
  }
}
