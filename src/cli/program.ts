import { Command } from 'commander';
import { describe, type Define, type Session } from './command.js';
import { complete } from './commands/complete.js';
import { completion } from './commands/completion.js';
import { connect } from './commands/connect.js';
import { discover } from './commands/discover.js';
import { doctor } from './commands/doctor.js';
import { drain } from './commands/drain.js';
import { events } from './commands/events.js';
import { invite } from './commands/invite.js';
import { join } from './commands/join.js';
import { keys } from './commands/keys.js';
import { leave } from './commands/leave.js';
import { mcp } from './commands/mcp.js';
import { pass } from './commands/pass.js';
import { peers } from './commands/peers.js';
import { register } from './commands/register.js';
import { resolve } from './commands/resolve.js';
import { restart } from './commands/restart.js';
import { serve } from './commands/serve.js';
import { status } from './commands/status.js';
import { stop } from './commands/stop.js';
import { trust } from './commands/trust.js';
import { undrain } from './commands/undrain.js';
import { unregister } from './commands/unregister.js';
import { verify } from './commands/verify.js';
import { watch } from './commands/watch.js';

const GROUPS: Record<string, Record<string, Define>> = {
  'Services:': { register, unregister, drain, undrain, discover, resolve, watch, events, connect, verify },
  'The node:': { serve, restart, stop, status, peers, doctor },
  'Trust:': { keys, trust, invite, join, leave, pass },
  'Other:': { mcp, completion, __complete: complete },
};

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

/** The whole tree, from which help, man pages and completions all come. */
export function addAllCommands(program: Command, session: Session): Command {
  for (const [group, commands] of Object.entries(GROUPS)) {
    program.commandsGroup(group);
    for (const define of Object.values(commands)) define(program, session);
  }
  // commander's own goes only one command deep.
  program
    .helpCommand(false)
    .command('help [command...]')
    .summary("Show a command's help")
    .allowUnknownOption()
    .action((names: string[]) => {
      let command = program;
      for (const name of names) command = command.commands.find((each) => each.name() === name) ?? command;
      command.help({ error: command === program && names.length > 0 });
    });
  return program;
}

/** Building the whole tree takes a tenth of a lookup's time, so a command that does not describe it is added alone. */
export function addCommandsFor(program: Command, session: Session): void {
  const [name = ''] = program.parseOptions(session.argv).operands;
  const define = Object.values(GROUPS).find((commands) => Object.hasOwn(commands, name))?.[name];
  if (define && define !== completion) define(program, session);
  else addAllCommands(program, session);
}
