// Files that an operator, or their configuration management, gets wrong under a running node.
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Home, listening, serve } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { fleet, sees } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

test('a member whose trust list has lost its issuer is told how to put it back', async () => {
  const issuer = await serve();
  const member = await serve();
  await member.join(issuer);
  expect((await member.json(['status'])).warnings).toEqual([]);
  writeFileSync(join(member.path, 'trust.json'), '[]');
  await eventually(async () =>
    expect((await member.run(['status'])).stderr).toContain(`trust allow ${issuer.key} --issuer`),
  );
});

test('a restart onto a port that is taken is refused, and the node goes on', async () => {
  const home = new Home();
  later(() => home.run(['stop']));
  const configure = (text) => writeFileSync(join(home.path, 'config.yaml'), text);
  await home.register('api');
  configure('listen: [127.0.0.1:0]\n');
  const { pid } = await home.json(['serve', '--detach']);
  const taken = await listening(createServer());
  for (const text of [`listen: [127.0.0.1:0]\nhttp: ${taken}\n`, `listen: [127.0.0.1:${taken}]\n`]) {
    configure(text);
    expect((await home.fails(['restart'])).message).toContain(String(taken));
    expect(await home.json(['status'])).toMatchObject({ pid, services: { local: 1 } });
  }
});

test('a node that has rotated is not advised to allow its own old key', async () => {
  const [issuer, member] = await fleet('member');
  await sees(member, ['issuer', 'member']);
  await issuer.json(['keys', 'rotate']);
  await sees(issuer, ['issuer', 'member']);
  expect(await issuer.json(['trust', 'pending'])).toEqual([]);
  expect((await issuer.run(['discover', '--name', 'nothing'])).stderr).not.toContain('trust allow');
});
