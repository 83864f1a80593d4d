import { chmod, link, rename, rm } from 'node:fs/promises';
import { HEX_KEY, Identity } from '../model/keys.js';
import { isObject, tryJson } from '../util/schema.js';
import { damaged, giveToOwner, readIfPresent, storageError, syncDirectory, writeAtomically } from './files.js';
import type { HomePaths } from './paths.js';

/** Errors say nothing of the content, which is a secret. */
export async function readIdentity(path: string): Promise<Identity | undefined> {
  const bytes = await readIfPresent(path);
  if (!bytes) return undefined;
  const stored = tryJson(new TextDecoder().decode(bytes));
  if (!isObject(stored)) throw damaged(`${path} is not a JSON object`);
  const { privateKey, publicKey } = stored;
  if (typeof privateKey !== 'string' || !HEX_KEY.test(privateKey))
    throw damaged(`${path}: privateKey must be 64 hex digits`);
  const identity = new Identity(privateKey);
  if (typeof publicKey !== 'string' || publicKey.toLowerCase() !== identity.publicKey)
    throw damaged(`${path}: publicKey does not belong to privateKey`);
  return identity;
}

/** Writes `identity.next.json`, which `adoptNextIdentity` then puts in place. */
export async function stageIdentity(paths: HomePaths, identity: Identity): Promise<void> {
  const stored = { privateKey: identity.revealPrivateKey(), publicKey: identity.publicKey };
  await writeAtomically(paths.nextIdentity, `${JSON.stringify(stored, null, 2)}\n`);
  giveToOwner(paths.nextIdentity, paths.identity);
}

export async function adoptNextIdentity(paths: HomePaths): Promise<void> {
  try {
    await rename(paths.nextIdentity, paths.identity);
    await syncDirectory(paths.home);
  } catch (error) {
    throw storageError('write', paths.identity, error);
  }
}

export async function discardNextIdentity(paths: HomePaths): Promise<void> {
  await rm(paths.nextIdentity, { force: true });
}

/** Gives the home a new identity. With `backup`, the present file lives on under that name. */
export async function createIdentity(paths: HomePaths, backup?: string): Promise<Identity> {
  const identity = Identity.generate();
  await stageIdentity(paths, identity);
  // Only its owner can do this. A directory that was lent through its group stays so, and the key has its own mode.
  await chmod(paths.home, 0o700).catch(() => undefined);
  if (backup) await link(paths.identity, backup);
  await adoptNextIdentity(paths);
  return identity;
}
