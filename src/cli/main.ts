import type { Target } from '../client/target.js';
import { homePaths, locateHome } from '../home/paths.js';
import { codeOf, invalid } from '../util/errors.js';
import type { Session } from './command.js';
import { reportFailure } from './failure.js';
import { Output } from './output/output.js';
import { addCommandsFor, createProgram } from './program.js';

const out = new Output(process);

async function main(argv: string[]): Promise<number> {
  const session: Session = {
    out,
    argv,
    exitCode: 0,
    get target(): Target {
      const { home, config } = program.opts<{ home?: string; config?: string }>();
      // An unset shell variable must not send a command to the default home.
      if (home === '') throw invalid('--home must not be empty');
      const { env } = process;
      // Nor may a CI secret that is not set turn a lookup into one that finds nothing.
      if (env.LEYLINE_PASS === '') throw invalid('LEYLINE_PASS is empty', 'Set it to a pass, or unset it.');
      const paths = { ...homePaths(locateHome(home, env)), appSocket: env.LEYLINE_SOCKET || undefined };
      return { paths, config, env };
    },
  };
  const program = createProgram(session);
  let command = 'leyline';
  program.on('option:json', () => (out.json = true));
  program.hook('preSubcommand', (_, subcommand) => void (command += ` ${subcommand.name()}`));
  process.stdout.on('error', (error) =>
    process.exit(codeOf(error) === 'EPIPE' ? 0 : reportFailure(out, error, command, false)),
  );
  try {
    await addCommandsFor(program, session);
    await program.parseAsync(argv, { from: 'user' });
    return session.exitCode;
  } catch (error) {
    return reportFailure(out, error, command, program.opts().debug === true);
  }
}

// Exits once the output is written, and does not wait for libp2p's last timers.
void main(process.argv.slice(2)).then((code) => {
  process.exitCode = code;
  void out.flushed().then(() => process.exit());
});
