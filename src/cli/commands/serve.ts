import { resolve } from 'node:path';
import { Option } from 'commander';
import { call } from '../../client/call.js';
import type { ChildKind } from '../../daemon/processes.js';
import type { SettingFlags } from '../../home/config.js';
import { messageOf } from '../../util/errors.js';
import { repeatable, subcommand, type Define, type Session } from '../command.js';
import { printStatus } from './status.js';

interface Options extends Omit<SettingFlags, 'peers'> {
  peer?: string[];
  detach?: boolean;
  child?: ChildKind;
}

async function runNode(session: Session, { peer, mdns, detach: _, child, ...others }: Options): Promise<void> {
  // Until the node has loaded there is nothing to reload, and by default the signal would end the process.
  process.on('SIGHUP', () => undefined);
  const { out, target, argv } = session;
  const flags = { ...others, peers: peer, mdns: mdns ? undefined : false };
  // First, or loading the node would itself grow the heap.
  (await import('../../daemon/heap.js')).keepHeapSmall();
  const { Supervisor, askForSuccessor, startDetached, tellParent } = await import('../../daemon/processes.js');
  const { Daemon } = await import('../../daemon/daemon.js');
  const supervisor = new Supervisor(argv);
  const successors = {
    detached: () => startDetached(argv),
    supervised: askForSuccessor,
    first: () => supervisor.startSuccessor(),
  };
  const daemon = new Daemon({
    target,
    flags,
    jsonLog: out.json,
    writeLog: child === 'detached' ? undefined : (line) => out.writeError(line),
    startSuccessor: successors[child ?? 'first'],
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void daemon.stop());
  process.on('SIGHUP', () => void daemon.reload());
  process.on('SIGUSR2', () => void daemon.stopForRestart());
  if (child === 'supervised') process.on('disconnect', () => void daemon.stop());
  // Whoever read the log may go away; the node carries on.
  process.stderr.on('error', () => undefined);
  process.on('uncaughtExceptionMonitor', (error) =>
    daemon.log('error', 'crashed', { error: error.stack ?? messageOf(error) }),
  );
  try {
    const status = await out.during('Starting', daemon.start());
    await (child ? tellParent() : printStatus(out, status));
  } catch (error) {
    if (child) await tellParent(error);
    throw error;
  }
  // The first process may have gone before this one was listening for that.
  if (child === 'supervised' && !process.connected) void daemon.stop();
  await daemon.stopped;
  session.exitCode = await supervisor.ended;
}

export const serve: Define = (program, session) => {
  subcommand(program, 'serve', {
    summary: 'Run the node',
    details:
      'Makes an identity if there is none, advertises the saved services, and keeps a verified copy of those it trusts. SIGHUP reloads the config and the trust list, and SIGUSR2 is "stop --keep 30s".',
    examples: [
      'leyline serve --detach',
      'leyline serve --peer 10.0.0.5:9876 --no-mdns',
      'leyline serve --http 9877 --dns 8600',
    ],
  })
    .option('--listen <addr>', 'listen here (default: 0.0.0.0:9876 and [::]:9876)', repeatable)
    .option('--announce <addr>', 'tell others to dial this address instead', repeatable)
    .option('--peer <addr>', 'connect to this peer, and keep redialling it', repeatable)
    .option('--no-mdns', 'do not look for peers on the LAN')
    .addOption(
      new Option(
        '--share <what>',
        'what keys that are not trusted may read (default: none in a fleet, else own)',
      ).choices(['own', 'all', 'none']),
    )
    .option('--relay', 'relay connections for trusted peers that cannot be dialled')
    .option('--http <addr>', 'serve read-only HTTP and metrics; a bare port is on loopback')
    .option('--dns <addr>', 'answer DNS for NAME.service.leyline; a bare port is on loopback')
    .option(
      '--app-socket <path>',
      "let the socket's group look up and register services, with LEYLINE_SOCKET",
      (path) => resolve(path),
    )
    .option('--detach', 'run in the background, and return once the node is ready')
    .addOption(new Option('--child <kind>').hideHelp())
    .action(async (options: Options) => {
      // That names another node's socket, or this one's for others. A node and its checks go by their own home.
      delete process.env.LEYLINE_SOCKET;
      const { out, target, argv } = session;
      if (!options.detach || options.child) return runNode(session, options);
      await out.during('Starting', (await import('../../daemon/processes.js')).startDetached(argv));
      await printStatus(out, await out.during('Catching up', call(target, 'settled', {})));
    });
};
