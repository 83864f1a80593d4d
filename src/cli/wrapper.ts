import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { call } from '../client/call.js';
import { callNode, noNode, send, statusIn, textOf } from '../client/socket.js';
import { codeOf, messageOf } from '../util/errors.js';
import { quote } from '../util/text.js';
import type { Session } from './command.js';

const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;
const RETRY_MS = 200;

/**
 * Advertises a service while a command runs, and resolves to the command's exit code. The node holds the service only
 * while our connection is open, so it is withdrawn even if this process is killed.
 */
export async function advertiseWhile(
  { out, target }: Session,
  service: object,
  [command = '', ...args]: string[],
): Promise<number> {
  await call(target, 'register', { dryRun: true }, { items: [service] });
  if (!(await statusIn(target.paths))) throw noNode(target.paths);

  // Listening first leaves no moment in which a signal would end this process and not the command.
  for (const signal of PASSED_ON) process.on(signal, () => child.kill(signal));
  const child = spawn(command, args, { stdio: 'inherit' });
  const exit = once(child, 'exit') as Promise<[number | null, NodeJS.Signals]>;
  let running = child.pid !== undefined;
  let lease: { response: IncomingMessage; id?: string } | undefined;

  async function keepAdvertised(): Promise<void> {
    for (let said = ''; running; await sleep(RETRY_MS)) {
      let trouble = 'The node has stopped. The service will be advertised again when it is back.';
      try {
        const response = await send(target.paths, {
          method: 'POST',
          path: lease?.id ? `/v1/lease?id=${lease.id}` : '/v1/lease',
          body: JSON.stringify(service),
          endless: true,
        });
        if (response) {
          const held: typeof lease = (lease = { response });
          response.once('data', (chunk: string) => (held.id = /"id":"([0-9a-f]{32})"/.exec(chunk)?.[1]));
          if (said && running) out.note('The node has taken the service again.');
          if (!running) response.destroy();
          await textOf(response);
          said = '';
        }
      } catch (error) {
        trouble = `The service is not advertised: ${messageOf(error)}`;
      }
      if (running && trouble !== said) out.note((said = trouble));
    }
  }
  void keepAdvertised();

  try {
    const [code, signal] = await exit;
    return code ?? 128 + constants.signals[signal];
  } catch (error) {
    out.note(`error: cannot run ${quote(command)}: ${codeOf(error) === 'ENOENT' ? 'not found' : messageOf(error)}`);
    return codeOf(error) === 'ENOENT' ? 127 : 126;
  } finally {
    running = false;
    // Closing the connection would withdraw it too, but this waits until peers have heard.
    if (lease?.id) await callNode(target.paths, 'unregister', { service: lease.id }).catch(() => undefined);
    lease?.response.destroy();
  }
}
