import { networkInterfaces } from 'node:os';
import type { Target } from '../client/target.js';
import { statusIn } from '../client/socket.js';
import type { Fields } from '../formats/imported.js';
import { readServiceFile, type ServiceFile } from '../formats/service-file.js';
import { hostPortOf, isRelayed } from '../util/address.js';
import type { Session } from './command.js';
import { readInput } from './input.js';

/** The address at which the running node is known, or else this host's first. */
async function ownHost({ paths }: Target): Promise<string> {
  const address = (await statusIn(paths))?.multiaddrs.find((each) => !isRelayed(each));
  if (address) return hostPortOf(address).host;
  return (
    Object.values(networkInterfaces())
      .flat()
      .find((each) => each?.family === 'IPv4' && !each.internal)?.address ?? '127.0.0.1'
  );
}

/** What `register --file` names, with the command line's fields added to each service. */
export async function loadServices(
  { out, target }: Session,
  path: string,
  extra: Fields,
): Promise<ServiceFile & { source: string; bytes: number }> {
  const { bytes, source, fetched } = await readInput(path, { urls: true });
  out.before('Reading', bytes.length);
  return {
    ...readServiceFile(bytes, { source, fetched, extra, ownHost: await ownHost(target) }),
    source,
    bytes: bytes.length,
  };
}
