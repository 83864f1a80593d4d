import { fork } from 'node:child_process';
import { join } from 'node:path';
import { ENV, ROOT } from './cli.js';
import { later } from './dispose.js';

/** Starts a script from test/programs that takes `{id, command, args}` over IPC, and resolves once it is ready. */
export async function startWorker(script, args = []) {
  const child = fork(join(ROOT, 'test/programs', script), args, { env: ENV, execArgv: [] });
  later(() => child.kill('SIGKILL'));
  const waiting = new Map();
  let count = 0;
  const answer = () => new Promise((resolve, reject) => waiting.set(count++, { resolve, reject }));
  child.on('message', ({ id, result, error }) => {
    waiting.get(id)[error ? 'reject' : 'resolve'](error ? new Error(error) : result);
    waiting.delete(id);
  });
  child.on('exit', (code) => code && waiting.forEach(({ reject }) => reject(new Error(`${script} exited ${code}`))));
  await answer();
  return { child, ask: (command, ...rest) => (child.send({ id: count, command, args: rest }), answer()) };
}
