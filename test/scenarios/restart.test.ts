import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Home, LOOPBACK, file, pair, serve } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { fleet, sees, withPass } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

const changes = ({ lines }) => lines.slice(lines.findIndex(({ type }) => type === 'synced') + 1);
const told = (watcher) => changes(watcher).map(({ type, service }) => `${type} ${service.name}`);

/** A change that comes after whatever a restart might have caused. */
async function mark(provider, watcher) {
  await provider.register('mark');
  await watcher.sees('added', 'mark');
}

test('a restart and a reload keep every service shown under its ID, and the first process stays in charge', async () => {
  const { provider, consumer } = await pair();
  await provider.register('plain');
  await provider.register('checked', '--check-cmd', 'sleep 0.3');
  provider.start(['register', '--name', 'wrapped', '--', 'cat'], { keepInput: true });
  const before = await consumer.json(['discover', '--min', '3', '--wait', '20s']);
  const watcher = await consumer.watch();

  const pids = [provider.status.pid];
  for (let round = 0; round < 2; round++) pids.push((await provider.json(['restart'])).pid);
  expect(new Set(pids).size).toBe(3);
  writeFileSync(join(provider.path, 'config.yaml'), 'relay: true\n');
  provider.node.child.kill('SIGHUP');
  await provider.node.until(({ stderr }) => stderr.includes('reloaded'));
  await eventually(async () => (await provider.json(['status'])).state === 'current');
  await mark(provider, watcher);
  expect(told(watcher)).toEqual(['added mark']);
  const after = await consumer.json(['discover', '--not-tag', 'none']);
  expect(after.filter(({ name }) => name !== 'mark').map(({ id }) => id)).toEqual(before.map(({ id }) => id));

  await provider.node.kill('SIGTERM');
  expect((await provider.node.done).code).toBe(0);
  expect(await consumer.names()).toEqual([]);
});

test('a key rotation leaves no moment in which a lookup lacks a service', async () => {
  const { provider, consumer } = await pair();
  await provider.register('api', '--check-cmd', 'sleep 0.3');
  await consumer.names('--wait', '20s');
  const counts = new Set();
  let rotated;
  const rotation = provider.json(['keys', 'rotate']).then((identity) => (rotated = identity.publicKey));
  await eventually(
    async () => {
      const services = (await consumer.http('/v1/services')).json();
      counts.add(services.length);
      return rotated !== undefined && services[0]?.providerPubkey === rotated;
    },
    20_000,
    2,
  );
  await rotation;
  expect([...counts]).toEqual([1]);
});

describe('while a check holds up the end of a restart', () => {
  async function heldUp(...command) {
    const [issuer, web] = await fleet('web');
    const gate = file('gate', '');
    await web.register('api', '--check-cmd', `until test -e ${gate}; do sleep 0.1; done`, '--check-timeout', '30s');
    await sees(issuer, ['api', 'issuer', 'web']);
    rmSync(gate);
    web.start(command);
    await eventually(async () => (await web.json(['status'])).state === 'starting');
    return { issuer, web, release: () => writeFileSync(gate, '') };
  }

  test('a node that starts does not deny the service', async () => {
    const { issuer, release } = await heldUp('restart');
    await issuer.stop();
    await issuer.serve();
    await eventually(async () => (await issuer.json(['status'])).state === 'current');
    expect(await issuer.fails(['discover', '--name', 'api'])).toMatchObject({ code: 'not-current' });
    release();
    await sees(issuer, ['api', 'issuer', 'web']);
    await eventually(async () => expect(await issuer.names('--name', 'other')).toEqual([]));
  });

  test.each(['restart', 'keys rotate'])('after %s, a drain withdraws the service', async (command) => {
    const { issuer, web } = await heldUp(...command.split(' '));
    await web.json(['drain', 'api']);
    expect((await issuer.run(['discover', '--name', 'api', '--json'])).stdout).not.toContain('api');
  });

  test("after a rotation, neither a job nor a lookup by the provider's name denies it", async () => {
    const { issuer, release } = await heldUp('keys', 'rotate');
    const job = withPass((await issuer.run(['pass', '--name', 'ci'])).stdout.trim());
    expect(await issuer.names('--name', 'api')).toEqual(['api']);
    expect((await issuer.run(['discover', '--name', 'api', '--provider', 'web'])).code).toBe(4);
    expect((await job.run(['discover', '--name', 'api'])).code).toBe(4);
    release();
    await eventually(async () => expect(await job.names('--name', 'api')).toEqual(['api']));
    expect(await job.names('--name', 'other')).toEqual([]);
  });
});

test('what is removed or drained before a stopped node rotates goes as soon as it is back', async () => {
  const { provider, consumer } = await pair();
  for (const name of ['drained', 'kept', 'removed', 'undrained']) await provider.register(name);
  await provider.json(['stop', '--keep', '1m']);
  for (const command of ['unregister removed', 'drain drained', 'drain undrained', 'undrain undrained', 'keys rotate'])
    await provider.json(command.split(' '));
  await provider.serve();
  await eventually(async () => expect(await consumer.names()).toEqual(['kept', 'undrained']));
});

test("a wrapped command's drain lasts through a crash of its node, and so does the end of one", async () => {
  const home = await serve();
  const wrapper = home.start(['register', '--name', 'web', '--', 'sleep', '60']);
  const listed = async () => (await home.run(['discover', '--local'])).stdout;
  await eventually(async () => expect(await listed()).toContain('advertised'));
  for (const [command, state] of [
    [['drain', 'web', '--reason', 'a&b=c'], 'a&b=c'],
    [['undrain', 'web'], 'advertised'],
  ]) {
    await home.json(command);
    await home.node.kill();
    await home.serve();
    await eventually(async () => expect(await listed()).toContain('web'));
    expect(await listed()).toContain(state);
  }
  await wrapper.kill('SIGTERM');
});

test("a wrapped command's service that was unregistered does not come back with the next run", async () => {
  const home = await serve();
  const wrap = (name) => home.start(['register', '--name', name, '--', 'sleep', '60']);
  const wrappers = [wrap('gone'), wrap('kept')];
  await eventually(async () => expect(await home.names()).toEqual(['gone', 'kept']));
  await home.json(['unregister', 'gone']);
  await home.stop();
  await home.serve();
  await eventually(async () => expect(await home.names()).toContain('kept'));
  await sleep(500);
  expect(await home.names()).toEqual(['kept']);
  await Promise.all(wrappers.map((each) => each.kill('SIGTERM')));
});

test('stop --keep leaves services shown for that long, and one that fails meanwhile is not renewed', async () => {
  const { provider, consumer } = await pair();
  const well = file('well', '');
  await provider.register('stays');
  await provider.register('fails', '--check-cmd', `test -e ${well}`);
  const watcher = await consumer.watch();
  await provider.json(['stop', '--keep', '1m']);
  expect(await consumer.names()).toEqual(['fails', 'stays']);
  rmSync(well);
  await provider.serve();
  expect((await watcher.sees('removed', 'fails')).reason).toBe('failing-check');

  await provider.json(['stop', '--keep', '1s']);
  expect((await watcher.sees('removed', 'stays')).reason).toBe('unreachable');
  expect(told(watcher)).toEqual(['removed fails', 'removed stays']);
});

test('SIGUSR2, which the systemd unit restarts with, stops a node and keeps its services', async () => {
  const { provider, consumer } = await pair();
  await provider.register('api');
  await provider.node.kill('SIGUSR2');
  expect((await provider.node.done).code).toBe(0);
  await eventually(async () => (await consumer.json(['status'])).peers === 0);
  expect(await consumer.names()).toEqual(['api']);
});

test('a detached node restarts, but not on a bad config', async () => {
  const home = new Home();
  later(() => home.run(['stop']));
  const first = await home.json(['serve', '--detach', ...LOOPBACK, '--share', 'all']);
  const second = await home.json(['restart']);
  expect([second.pid === first.pid, second.share]).toEqual([false, 'all']);
  writeFileSync(join(home.path, 'config.yaml'), 'shar: all\n');
  expect(await home.fails(['restart'])).toMatchObject({ exit: 2 });
  expect((await home.json(['status'])).pid).toBe(second.pid);
  expect(await (await serve()).fails(['stop', '--keep', '2d'])).toMatchObject({ exit: 2 });
});
