import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Fields } from '../formats/imported.js';
import { readServiceFile, type ServiceFile } from '../formats/service-file.js';
import { LIMITS } from '../model/limits.js';
import { invalid } from '../util/errors.js';
import type { Session } from './command.js';
import { readInput } from './input.js';

type Loaded = ServiceFile & { source: string; bytes: number };

/** HCL is among them so that it is refused: skipping it would lose its services without a word. */
const SERVICE_FILE = /^[^.].*\.(json|jsonl|ndjson|ya?ml|hcl)$/i;

/** Undefined for anything but a directory that can be listed. Reading it as a file then says what is wrong. */
async function serviceFilesIn(path: string): Promise<string[] | undefined> {
  const names = path === '-' ? undefined : await readdir(path).catch(() => undefined);
  return names
    ?.filter((name) => SERVICE_FILE.test(name))
    .sort()
    .map((name) => join(path, name));
}

async function loadFile({ out }: Session, path: string, extra: Fields): Promise<Loaded> {
  const { bytes, source, fetchedFrom } = await readInput(path, { urls: true });
  out.before('Reading', bytes.length);
  return { ...readServiceFile(bytes, { source, fetchedFrom, extra }), source, bytes: bytes.length };
}

/** What `register --file` names, with the command line's fields added to each service. A directory counts as one file. */
export async function loadServices(session: Session, path: string, extra: Fields): Promise<Loaded> {
  const paths = await serviceFilesIn(path);
  if (!paths) return loadFile(session, path, extra);
  if (paths.length === 0) throw invalid(`${path} has no .json, .jsonl or .yaml file`);
  if (paths.length > 1 && extra.name) throw invalid(`--name cannot rename the services of all the files in ${path}`);
  const { readServices } = await import('../operations/services.js');
  const files: Loaded[] = [];
  let bytes = 0;
  for (const each of paths) {
    const file = await loadFile(session, each, extra);
    // The node checks them too, but could name only the directory.
    await readServices(file.services, each);
    files.push(file);
    bytes += file.bytes;
    if (bytes > LIMITS.serviceFileBytes)
      throw invalid(`${path} is larger than the limit of ${LIMITS.serviceFileBytes / 2 ** 20} MiB`);
  }
  return {
    services: files.flatMap(({ services }) => services),
    copiedIds: files.flatMap(({ services, copiedIds }) => services.map((_, index) => copiedIds[index] ?? null)),
    notes: files.flatMap(({ notes }) => notes),
    source: path,
    bytes,
  };
}
