import { Command } from 'commander';
import { describe, type Define, type Session } from './command.js';
import { discover } from './commands/discover.js';
import { resolve } from './commands/resolve.js';

/** Scripts run these over and over, so they do not wait for the other commands' code to load. */
const LOOKUPS = new Map<string, Define>(Object.entries({ discover, resolve }));

/** The program and its global options, with no command yet. */
export function createProgram(session: Session): Command {
  return describe(new Command('leyline'), {
    summary: 'Signed service discovery with no servers',
    details:
      'Nodes advertise services, and each answer is signed by its provider and checked against your own trust list.',
    examples: [
      'leyline serve --detach',
      'leyline register --name api --tag http --url http://10.0.0.5:8080',
      'leyline resolve api',
      'leyline discover --tag http',
    ],
  })
    .version(LEYLINE_VERSION, '-V, --version', 'print the version')
    .option('--home <dir>', "the node's directory (default: $LEYLINE_HOME, or ~/.config/leyline)")
    .option('--config <file>', "read settings from this file, not the home's config.yaml")
    .option('--json', 'print JSON')
    .option('--debug', 'show where an error came from')
    .helpOption('-h, --help', 'show this help')
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .configureOutput({
      writeOut: (text) => void session.out.write(text),
      outputError: () => undefined,
      writeErr: (text) => session.out.json || session.out.writeError(text),
    })
    .exitOverride();
}

/** Building the whole tree takes a tenth of a lookup's time, so a command that does not describe it is added alone. */
export async function addCommandsFor(program: Command, session: Session): Promise<void> {
  const [name = ''] = program.parseOptions(session.argv).operands;
  const lookup = LOOKUPS.get(name);
  if (lookup) return lookup(program, session);
  const { addAllCommands, commandNamed } = await import('./all-commands.js');
  (commandNamed(name) ?? addAllCommands)(program, session);
}
