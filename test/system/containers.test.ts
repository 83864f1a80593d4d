// A node among other users, other namespaces and no init, as containers have it.
import { chmodSync, chownSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { healthOf } from '../support/backend.js';
import { Home, LOOPBACK, Process, file } from '../support/cli.js';
import { temporaryDirectory } from '../support/dispose.js';
import { LeylineNode } from '../support/library.js';
import { Signer } from '../support/signer.js';
import { NOBODY, homeOfUser, openDirectory } from '../support/users.js';
import { eventually } from '../support/wait.js';

const CONTAINER = ['unshare', '--pid', '--fork', '--kill-child', '--mount-proc'];
const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);

test('nodes in two containers that share a home do not both run, and a killed one leaves it free', async () => {
  const first = new Home();
  const second = new Home(first.path);
  for (const home of [first, second])
    home.prefix = [...CONTAINER, '--net', 'sh', '-c', 'ip link set lo up; exec "$@"', 'sh'];
  await first.serve();
  expect(await second.fails(['serve', ...LOOPBACK])).toMatchObject({ code: 'conflict' });
  await first.node.kill();
  await second.serve();
  expect(second.key).toBe(first.key);
});

test('a home is left alone while 0.1 has it locked, and 0.1 cannot lock one that is in use', async () => {
  const home = new Home();
  await home.register('kept');
  // What 0.1 does: F_OFD_SETLK, which is 37, with a write lock on the whole file.
  const script =
    'open F, ">>", $ARGV[0] or die $!; $l = pack "s x30", 1; fcntl F, 37, $l or die $!; $| = 1; print "locked"; sleep 60';
  const lockAsBefore = () => new Process(['perl', '-e', script, join(home.path, 'state/lock')]);
  const holder = lockAsBefore();
  await holder.until(({ stdout }) => stdout === 'locked');
  const node = new LeylineNode({ home: home.path, listen: [], mdns: false });
  await expect(node.start().finally(() => node.stop())).rejects.toMatchObject({ code: 'conflict' });
  await holder.kill();
  await home.serve();
  expect((await lockAsBefore().done).stdout).toBe('');
});

test('as PID 1 a node leaves no zombies behind its checks', async () => {
  const node = await Object.assign(new Home(), { prefix: CONTAINER }).serve();
  const runs = file('runs', '');
  const commands = ['sleep 5 | cat', `sh -c 'sh -c "sleep 5 | cat"; true'; true`, 'sleep 5 & true'];
  const timing = { interval: '100ms', timeout: '300ms' };
  const body = commands.map((cmd, index) => ({
    name: `s${index}`,
    check: { cmd: `echo >> ${runs}; ${cmd}`, ...timing },
  }));
  await node.http('/v1/services', { method: 'POST', body });
  await eventually(() => readFileSync(runs).length > 30);
  await eventually(async () =>
    expect(await healthOf(node)).toEqual({
      s0: 'timed out after 300ms',
      s1: 'timed out after 300ms',
      s2: 'advertised',
    }),
  );
  await node.http('/v1/call/register', { method: 'POST', body: { prune: true } });
  const [pid] = childrenOf(node.node.child.pid);
  await eventually(() => expect(childrenOf(pid)).toEqual([]), 5000);
});

test("a node starts in another user's directory that its group may write", async () => {
  const home = homeOfUser(NOBODY);
  chownSync(home.path, 0, NOBODY);
  chmodSync(home.path, 0o2770);
  await home.serve();
  await home.register('api');
  expect(await home.names()).toEqual(['api']);
  expect((await home.run(['doctor'])).code).toBe(0);
});

test("what root changes in a user's home stays open to that user's node", async () => {
  const home = homeOfUser(NOBODY);
  const asRoot = new Home(home.path);
  await asRoot.register('api');
  await asRoot.json(['trust', 'allow', new Signer().key]);
  await asRoot.json(['keys', 'rotate']);
  await (await asRoot.serve()).node.kill();
  await home.serve();
  await home.register('db');
  expect(await home.names()).toEqual(['api', 'db']);
  expect(await home.json(['trust', 'list'])).toHaveLength(1);
});

test('an empty home on a read-only file system is said to be on one', async () => {
  const disk = temporaryDirectory();
  const home = new Home(join(disk, 'a/home'));
  home.prefix = ['unshare', '--mount', 'sh', '-c', `mount -t tmpfs -o ro tmpfs ${disk}; exec "$@"`, 'sh'];
  for (const args of [
    ['register', '--name', 'api'],
    ['serve', ...LOOPBACK],
    ['keys', 'gen'],
  ])
    expect(await home.fails(args)).toMatchObject({
      exit: 1,
      message: expect.stringContaining('read-only file system'),
    });
});

test('a silent name server holds up no check of a local name, and fails none that it was not asked about', async () => {
  const etc = temporaryDirectory();
  writeFileSync(join(etc, 'resolv.conf'), 'nameserver 127.0.0.1\noptions timeout:30 attempts:2\n');
  writeFileSync(join(etc, 'hosts'), '127.0.0.1 localhost\n127.0.0.1 Listed.test # here\n');
  const silent = `require('dgram').createSocket('udp4').bind(53, '127.0.0.1'); require('net').createServer().listen(80, '127.0.0.1')`;
  const setUp = `ip link set lo up; for f in resolv.conf hosts; do mount --bind ${etc}/$f /etc/$f; done; "$1" -e "${silent}" & until ss -ltn | grep -q :80; do sleep 0.05; done; exec "$@"`;
  const node = new Home();
  node.prefix = [...CONTAINER, '--net', 'sh', '-c', setUp, 'sh'];
  await node.serve(...['a', 'b'].flatMap((name) => ['--peer', `${name}.test:9876`]));
  const body = ['localhost', 'listed.test', 'a.test', 'z.test'].map((name) => ({
    name,
    check: { tcp: `${name}:80`, timeout: '500ms' },
  }));
  await node.http('/v1/services', { method: 'POST', body });
  await node.node.until(({ stderr }) => stderr.includes('z.test'));
  await eventually(
    async () =>
      expect(await healthOf(node)).toEqual({
        localhost: 'advertised',
        'listed.test': 'advertised',
        'a.test': 'timed out after 500ms',
        'z.test': 'starting',
      }),
    5000,
  );
});

test("the app socket serves its directory's group, and no other user", async () => {
  const [GROUP, directory] = [4242, openDirectory()];
  chownSync(directory, NOBODY, GROUP);
  chmodSync(directory, 0o2755);
  const env = { LEYLINE_SOCKET: join(directory, 'app.sock') };
  const node = await homeOfUser(NOBODY).serve('--app-socket', env.LEYLINE_SOCKET);
  await homeOfUser(4243, GROUP).json(['register', '--name', 'api'], { env });
  expect((await homeOfUser(4244).fails(['register', '--name', 'other'], { env })).message).toContain('EACCES');
  expect(await node.names()).toEqual(['api']);
});
