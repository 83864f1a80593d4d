import { mkdir, open, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { LeylineError, codeOf, invalid, systemCauseOf } from '../util/errors.js';

export function storageError(verb: 'read' | 'write', path: string, cause: unknown): LeylineError {
  const full = ['ENOSPC', 'EDQUOT', 'EFBIG'].includes(codeOf(cause) ?? '');
  const hint = full
    ? 'Free some disk space and try again.'
    : `Check that this user may ${verb} it, or choose another --home.`;
  return new LeylineError('storage', `cannot ${verb} ${path}: ${systemCauseOf(cause)}`, hint);
}

export function damaged(message: string): LeylineError {
  return new LeylineError(
    'damaged-file',
    message,
    'The file was left as it is. Mend it, restore it from a backup, or move it away to start afresh.',
  );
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

export async function makePrivateDirectory(path: string): Promise<void> {
  try {
    if (await mkdir(path, { recursive: true, mode: 0o700 })) await syncDirectory(dirname(path));
  } catch (error) {
    throw codeOf(error) === 'EEXIST' ? invalid(`${path} is not a directory`) : storageError('write', path, error);
  }
}

/** Replaces a file whole or not at all, durably, keeping its mode and any link to it. Needs the home's lock. */
export async function writeAtomically(
  link: string,
  content: string | AsyncIterable<Buffer>,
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
    await writeFile(temporary, content, { mode, flush: true });
    await rename(temporary, path);
    await syncDirectory(dirname(path));
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => undefined);
    throw storageError('write', link, error);
  }
}
