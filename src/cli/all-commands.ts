import type { Command } from 'commander';
import type { Define, Session } from './command.js';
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

/** The command of that name, unless it describes the whole tree. */
export function commandNamed(name: string): Define | undefined {
  const define = Object.values(GROUPS).find((commands) => Object.hasOwn(commands, name))?.[name];
  return define === completion ? undefined : define;
}
