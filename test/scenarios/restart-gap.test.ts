// What happens between a node's old process and its new one.
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { backend, echoes, forwarded, isRunning } from '../support/calls.js';
import { Home, file, pair, serve } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { eventually } from '../support/wait.js';

/** A node whose successor loads nothing until `release`. */
async function withSlowSuccessor() {
  const [pidFile, gate] = ['pid', 'gate'].map((name) => join(temporaryDirectory(), name));
  const script = `import { existsSync, writeFileSync } from 'node:fs';
    import { setTimeout } from 'node:timers/promises';
    if (process.argv.includes('--child=supervised')) {
      writeFileSync(${JSON.stringify(pidFile)}, String(process.pid));
      while (!existsSync(${JSON.stringify(gate)})) await setTimeout(10);
    }`;
  const home = Object.assign(new Home(), { env: { NODE_OPTIONS: `--import=${file('slow.mjs', script)}` } });
  await home.serve();
  async function successor() {
    const pid = await eventually(() => existsSync(pidFile) && Number(readFileSync(pidFile, 'utf8')));
    later(() => isRunning(pid) && process.kill(pid, 'SIGKILL'));
    return pid;
  }
  return { home, successor, release: () => writeFileSync(gate, '') };
}

/** Starts a command, and resolves once it has found that no node answers. */
async function turnedAway(home, args) {
  const server = createServer((socket) => socket.destroy()).listen(home.status.socket);
  const command = home.start(args);
  await once(server, 'connection');
  await once(server.close(), 'close');
  return command;
}

test('commands that run between the two processes of a restart are answered by the new one', async () => {
  const { home, successor, release } = await withSlowSuccessor();
  await home.register('db', '--url', 'tcp://10.0.0.9:5432', '--check-cmd', 'true');
  const restart = home.json(['restart']);
  const pid = await successor();
  const resolve = await turnedAway(home, ['resolve', 'db']);
  const status = await turnedAway(home, ['status', '--json']);
  release();
  expect(await resolve.done).toMatchObject({ code: 0, stdout: 'tcp://10.0.0.9:5432\n' });
  expect(JSON.parse((await status.done).stdout).pid).toBe(pid);
  await restart;
  await home.stop();
});

test('a command waits for the node that a service manager starts after SIGUSR2', async () => {
  const home = await serve();
  await home.node.kill('SIGUSR2');
  const status = await turnedAway(home, ['status', '--json']);
  await home.serve();
  expect(await status.done).toMatchObject({ code: 0 });
});

test('after stop --keep, the home itself shows the checked services that its peers do', async () => {
  const home = await serve();
  await home.register('well', '--check-cmd', 'true');
  await home.register('ill', '--check-cmd', 'false');
  await home.json(['stop', '--keep', '1m']);
  expect(await home.names()).toEqual(['well']);
});

test('a signal to stop that comes during a restart leaves no node, and withdraws its services', async () => {
  const { provider, consumer } = await pair();
  await provider.allow(consumer);
  await provider.register('api');
  const watcher = await consumer.watch();
  // The old process waits a while for a peer that does not acknowledge.
  consumer.node.child.kill('SIGSTOP');
  const restart = provider.start(['restart']);
  await eventually(async () => (await provider.http('/v1/health')).status === 503, 20_000, 5);
  provider.node.child.kill('SIGTERM');
  consumer.node.child.kill('SIGCONT');
  await eventually(() => provider.node.code === 0, 20_000);
  expect((await restart.done).code).toBe(4);
  await watcher.sees('removed', 'api');
});

test('a reload that is asked for while the successor loads waits for it', async () => {
  const { home, successor, release } = await withSlowSuccessor();
  const restart = home.start(['restart']);
  await successor();
  home.node.child.kill('SIGHUP');
  release();
  expect(await restart.done).toMatchObject({ code: 0 });
  await home.node.until(({ stderr }) => stderr.includes('reloaded'));
  await home.stop();
});

test('a successor ends if the first process is killed while it loads', async () => {
  const { home, successor, release } = await withSlowSuccessor();
  home.start(['restart']);
  const pid = await successor();
  await home.node.kill();
  release();
  await eventually(() => !isRunning(pid), 15_000);
});

test('a forwarded port and a kept connection move on from the first process, which stays after a restart', async () => {
  const home = await serve();
  await home.register('echo', '--expose', (await backend()).address, '--allow', 'fleet');
  const { dial } = await forwarded(home, 'echo');
  await echoes(dial());
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  later(() => agent.destroy());
  const { headers } = await home.http('/v1/health/service/echo', { agent });
  const blocked = home.http(`/v1/health/service/echo?index=${headers['x-consul-index']}`, { agent });
  await home.json(['restart']);
  await blocked;
  expect((await home.http('/v1/services', { agent })).status).toBe(200);
  await echoes(dial());
  await home.stop();
});
