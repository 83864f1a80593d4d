import type { Fields } from '../formats/imported.js';
import { readServiceFile, type ServiceFile } from '../formats/service-file.js';
import type { Session } from './command.js';
import { readInput } from './input.js';

/** What `register --file` names, with the command line's fields added to each service. */
export async function loadServices(
  { out }: Session,
  path: string,
  extra: Fields,
): Promise<ServiceFile & { source: string; bytes: number }> {
  const { bytes, source, fetchedFrom } = await readInput(path, { urls: true });
  out.before('Reading', bytes.length);
  return { ...readServiceFile(bytes, { source, fetchedFrom, extra }), source, bytes: bytes.length };
}
