import { join } from 'node:path';
import { Home, ROOT, pair, serve } from '../support/cli.js';

const COMMAND = [process.execPath, join(ROOT, 'test/programs/counts-signals.cjs')];

test('--stop-delay withdraws the service first, and a second signal ends the wait', async () => {
  const { provider, consumer } = await pair();
  const wrapper = provider.start(['register', '--name', 'web', '--stop-delay', '1h', '--', ...COMMAND]);
  await Promise.all([wrapper.until(({ stdout }) => stdout.includes('ready')), consumer.names('--wait', '20s')]);

  wrapper.child.kill('SIGHUP');
  await wrapper.until(({ stdout }) => stdout.includes('got SIGHUP'));
  expect(await consumer.names()).toEqual(['web']);

  wrapper.child.kill('SIGTERM');
  await wrapper.until(({ stderr }) => stderr.includes('Withdrawn'));
  expect(await consumer.names()).toEqual([]);
  expect(wrapper.stdout).not.toContain('SIGTERM');

  wrapper.child.kill('SIGTERM');
  expect((await wrapper.done).code).toBe(7);
});

test('after --stop-delay the signal is passed on', async () => {
  const wrapper = (await serve()).start(['register', '--name', 'web', '--stop-delay', '50ms', '--', ...COMMAND]);
  await wrapper.until(({ stdout }) => stdout.includes('ready'));
  wrapper.child.kill('SIGTERM');
  expect((await wrapper.done).code).toBe(7);
  expect(await new Home().fails(['register', '--name', 'web', '--stop-delay', '1s'])).toMatchObject({ exit: 2 });
});

test('a SIGHUP while serve is still loading does not end it', async () => {
  const home = new Home();
  home.env = { NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, 'test/programs/hangs-up-early.cjs'))}` };
  await home.serve();
  expect(home.node.stderr).toContain('hanging up');
});
