import { Option, type Command } from 'commander';
import { splitList } from '../util/arguments.js';
import { invalid } from '../util/errors.js';
import { repeatable } from './command.js';

export interface ExposeOptions {
  expose?: string;
  exposeCmd?: string;
  allow?: string[];
  proxyProtocol?: boolean;
  mcp?: boolean;
}

export function addExposeOptions(command: Command): Command {
  return command
    .optionsGroup('Let others call it, with "leyline connect":')
    .option('--expose <host:port>', 'callers reach this address through the node; it is not advertised')
    .addOption(
      new Option(
        '--expose-cmd <command>',
        "each connection starts this shell command on its stdin and stdout, with the caller's key in LEYLINE_CALLER",
      ).conflicts('expose'),
    )
    .option('--allow <who>', 'who may call: a key, a name, role:ROLE, or fleet for every trusted key', repeatable)
    .option('--proxy-protocol', "first send a PROXY protocol 2 header, with the caller's key as its unique ID")
    .option('--mcp', 'ask the exposed MCP server for its description and tools, and advertise them');
}

/** A service's `expose` and `allow`, where they were given. */
export function exposureFrom({ expose: tcp, exposeCmd: cmd, allow, proxyProtocol, mcp }: ExposeOptions): object {
  const isExposed = tcp !== undefined || cmd !== undefined;
  if (!isExposed && (proxyProtocol ?? mcp))
    throw invalid(mcp ? '--mcp needs --expose or --expose-cmd' : '--proxy-protocol needs --expose');
  return { expose: isExposed ? { tcp, cmd, proxyProtocol, mcp } : undefined, allow: splitList(allow) };
}
