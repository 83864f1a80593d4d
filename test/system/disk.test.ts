import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Home, serve } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { Signer } from '../support/signer.js';

function smallDisk() {
  const path = temporaryDirectory();
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', path]);
  later(() => execFileSync('umount', ['--lazy', path]));
  return path;
}

const large = ['--description', 'x'.repeat(4096)];

test('on a full disk each change fails with its cause, and the node answers, restarts and recovers', async () => {
  const disk = smallDisk();
  const provider = await serve();
  const node = await new Home(join(disk, 'home')).serve('--peer', provider.address);
  await Promise.all([node.register('kept'), node.allow(provider)]);
  expect(() => writeFileSync(join(disk, 'filler'), Buffer.alloc(2 ** 21))).toThrow('ENOSPC');

  for (const args of [
    ['register', '--name', 'lost', ...large],
    ['trust', 'block', provider.key],
    ['keys', 'rotate'],
  ]) {
    expect(await node.fails(args)).toMatchObject({
      exit: 1,
      code: 'storage',
      message: expect.stringContaining('no space left'),
    });
  }
  expect(await node.run(['doctor'])).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAIL +disk/) });
  await provider.register('theirs');
  expect(await node.names('--min', '2', '--wait', '20s')).toEqual(['kept', 'theirs']);
  const { key } = node;
  await node.node.kill();
  await node.serve('--peer', provider.address);
  expect([node.key, await node.names()]).toEqual([key, ['kept', 'theirs']]);

  rmSync(join(disk, 'filler'));
  await node.register('later', ...large);
  await node.stop();
  expect(await node.names('--local')).toEqual(['kept', 'later']);
});

test('on a read-only disk changes fail, and lookups still work', async () => {
  const disk = smallDisk();
  const home = new Home(join(disk, 'home'));
  await home.register('kept');
  execFileSync('mount', ['-o', 'remount,ro', disk]);
  for (const args of [
    ['register', '--name', 'lost'],
    ['trust', 'allow', new Signer().key],
    ['serve', '--listen', '127.0.0.1:0'],
  ]) {
    expect(await home.fails(args)).toMatchObject({
      exit: 1,
      code: 'storage',
      message: expect.stringContaining('read-only'),
    });
  }
  expect(await home.names()).toEqual(['kept']);
});

test('when its files can no longer be written, a running node says so and goes on answering', async () => {
  const node = await new Home(join(smallDisk(), 'home')).serve();
  await node.register('kept');
  // A mount cannot be made read-only while files on it are open for writing, so they are made immutable instead.
  execFileSync('chattr', ['+i', node.path]);
  later(() => execFileSync('chattr', ['-i', node.path]));
  expect(await node.fails(['trust', 'allow', new Signer().key])).toMatchObject({ exit: 1, code: 'storage' });
  expect([await node.names(), await node.json(['trust', 'list'])]).toEqual([['kept'], []]);
});
