import { closeSync, openSync } from 'node:fs';
import { makePrivateDirectory, storageError } from './files.js';
import type { HomePaths } from './paths.js';

export type Unlock = () => void;

/** Takes the home's lock, if it is free. The kernel releases it when the process ends, however that happens. */
export async function tryLock(paths: HomePaths): Promise<Unlock | undefined> {
  await makePrivateDirectory(paths.home);
  await makePrivateDirectory(paths.state);
  const locks = await import('fs-native-extensions');
  let descriptor: number;
  try {
    descriptor = openSync(paths.lock, 'a', 0o600);
  } catch (error) {
    throw storageError('write', paths.lock, error);
  }
  if (locks.tryLock(descriptor)) return () => closeSync(descriptor);
  closeSync(descriptor);
  return undefined;
}
