import { spawn } from 'node:child_process';
import { errorFrom } from '../client/socket.js';
import { LeylineError, type ErrorReport } from '../util/errors.js';

/** Runs this same command as a background process, and resolves once its node is ready. */
export function startDetached(argv: string[], logPath: string): Promise<void> {
  const child = spawn(process.execPath, [...process.execArgv, process.argv[1]!, ...argv, '--detached-child'], {
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  return new Promise<void>((resolve, reject) => {
    child.once('message', ({ error }: { error?: ErrorReport }) => (error ? reject(errorFrom(error)) : resolve()));
    child.once('error', reject);
    child.once('disconnect', () =>
      reject(
        new LeylineError('failed', 'the node ended while starting', `See ${logPath}, or run it without --detach.`),
      ),
    );
  }).finally(() => {
    if (child.connected) child.disconnect();
    child.unref();
  });
}
