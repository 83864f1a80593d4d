import { lchownSync, statSync } from 'node:fs';
import { mkdir, open, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { LeylineError, codeOf, invalid, systemCauseOf } from '../util/errors.js';

function remedyFor(verb: 'read' | 'write', code = ''): string {
  if (['ENOSPC', 'EDQUOT', 'EFBIG'].includes(code)) return 'Free some disk space and try again.';
  if (code === 'EROFS') return 'Choose a --home on a file system that can be written.';
  return `Check that this user may ${verb} it, or choose another --home.`;
}

export function storageError(verb: 'read' | 'write', path: string, cause: unknown): LeylineError {
  return new LeylineError('storage', `cannot ${verb} ${path}: ${systemCauseOf(cause)}`, remedyFor(verb, codeOf(cause)));
}

export function damaged(
  message: string,
  remedy = 'Mend it, restore it from a backup, or move it away to start afresh.',
): LeylineError {
  return new LeylineError('damaged-file', message, `The file was left as it is. ${remedy}`);
}

/**
 * What root makes in a user's home must stay open to that user's node. So it goes to the owner of `like`, if that
 * exists, or else of its directory.
 */
export function giveToOwner(path: string, like = dirname(path)): void {
  if (process.geteuid?.() !== 0) return;
  try {
    const { uid, gid } = statSync(like, { throwIfNoEntry: false }) ?? statSync(dirname(path));
    if (uid !== 0) lchownSync(path, uid, gid);
  } catch {
    // Root may not give files away everywhere: not over NFS, for one.
  }
}

export async function readIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw storageError('read', path, error);
  }
}

/** Makes a new or renamed file's name as durable as its content. */
export async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path, 'r');
  await directory.sync().finally(() => directory.close());
}

/** Not Node's own recursion, which reports ENOENT whatever went wrong. Resolves to whether it had to be made. */
async function makeDirectory(path: string): Promise<boolean> {
  const existing = await stat(path).catch(() => undefined);
  if (existing?.isDirectory()) return false;
  if (existing) throw invalid(`${path} is not a directory`);
  await makeDirectory(dirname(path));
  await mkdir(path, 0o700).catch((error: unknown) => {
    if (codeOf(error) !== 'EEXIST') throw error;
  });
  await syncDirectory(dirname(path));
  return true;
}

/** Resolves to whether it had to be made. */
export function makePrivateDirectory(path: string): Promise<boolean> {
  return makeDirectory(path).catch((error: unknown) => {
    throw error instanceof LeylineError ? error : storageError('write', path, error);
  });
}

/** Replaces a file whole or not at all, durably, keeping its mode, its owner and any link to it. Needs the home's lock. */
export async function writeAtomically(
  link: string,
  content: string | Iterable<Buffer> | AsyncIterable<Buffer>,
  newMode = 0o600,
): Promise<void> {
  const path = await realpath(link).catch(() => link);
  const mode = await stat(path).then(
    ({ mode }) => mode & 0o777,
    () => newMode,
  );
  const temporary = `${path}.tmp`;
  try {
    await rm(temporary, { force: true });
    await writeFile(temporary, content, { mode, flag: 'wx', flush: true });
    giveToOwner(temporary, path);
    await rename(temporary, path);
    await syncDirectory(dirname(path));
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => undefined);
    throw storageError('write', link, error);
  }
}
