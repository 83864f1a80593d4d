import { parseLocalEndpoint, type HostPort } from '../../util/address.js';
import { invalid } from '../../util/errors.js';
import { quote } from '../../util/text.js';
import { commandAfterDashes, milliseconds, subcommand, type Define, type Session } from '../command.js';
import {
  shortLivedOptions,
  typedFilters,
  withFilters,
  withShortLivedOptions,
  type LookupOptions,
} from '../filter-options.js';

interface Options extends LookupOptions {
  listen?: string;
  wait?: number;
}

function localAddress(text: string): HostPort {
  const address = parseLocalEndpoint(text);
  if (!address) throw invalid(`--listen ${quote(text)} is not a port or HOST:PORT`);
  return address;
}

async function run(session: Session, name: string, words: string[], options: Options): Promise<void> {
  const command = commandAfterDashes(session, words);
  const address = localAddress(options.listen ?? '0');
  const target = { ...session.target, ...shortLivedOptions(options) };
  const forwarding = { target, filters: typedFilters({ ...options, name }), wait: options.wait ?? 0 };
  const { forwardPort, forwardStdio, forwardWhile } = await import('../forwarding.js');
  if (command.length > 0) session.exitCode = await forwardWhile(session, forwarding, address, command);
  else if (options.listen === undefined) await forwardStdio(forwarding);
  else await forwardPort(session, forwarding, address);
}

export const connect: Define = (program, session) => {
  const command = subcommand(program, 'connect <name> [command...]', {
    summary: 'Call a service, through NAT and with both ends proved by their keys',
    details:
      'Joins stdin and stdout to a service that was registered with --expose or --expose-cmd. With a command after "--", it forwards a free port while that runs, and sets LEYLINE_HOST, LEYLINE_PORT and LEYLINE_URL. Exits 3 if there is no such service, and 1 if it is refused.',
    examples: [
      'leyline connect db --listen 5432',
      `leyline connect api -- sh -c 'curl "$LEYLINE_URL/health"'`,
      "ssh -o ProxyCommand='leyline connect %h' build-box",
    ],
  }).usage('[options] <name> [-- command...]');
  withShortLivedOptions(withFilters(command, 'name', 'exact', 'exposed', 'limit'))
    .option('--listen <addr>', 'forward this local port, or HOST:PORT, until stopped; a bare port is on loopback')
    .option('--wait <duration>', 'wait up to this long for there to be an instance', milliseconds)
    .action((name: string, words: string[], options: Options) => run(session, name, words, options));
};
