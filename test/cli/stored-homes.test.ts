// The fixtures are homes that 0.1.0 wrote, beside what its commands then printed. Both keys have been rotated.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Home, ROOT } from '../support/cli.js';
import { eventually } from '../support/wait.js';

function copyOf(name) {
  const [home, fixture] = [new Home(), join(ROOT, 'test/fixtures/home-format-1', name)];
  cpSync(fixture, home.path, { recursive: true });
  const format = () => JSON.parse(readFileSync(join(home.path, 'state/journal'), 'utf8').split('\n')[0]).format;
  return Object.assign(home, { format, printed: JSON.parse(readFileSync(`${fixture}.json`, 'utf8')) });
}

async function expectWhole(home) {
  const { identity, list, members, invites, peers, services } = home.printed;
  const commands = ['keys show', 'trust list', 'trust members', 'trust invites', 'peers'];
  const now = await Promise.all(commands.map((command) => home.json(command.split(' '))));
  expect(now).toMatchObject([
    identity,
    list,
    expect.arrayContaining(members.map(expect.objectContaining)),
    invites,
    peers,
  ]);
  expect(await home.json(['discover', '--local'])).toEqual(
    expect.arrayContaining(services.map(expect.objectContaining)),
  );
}

test('a home in format 1 opens whole, and is still whole when its first write has made it format 2', async () => {
  const home = copyOf('issuer');
  await expectWhole(home);
  expect(home.format()).toBe(1);
  await home.register('new');
  expect(home.format()).toBe(2);
  await expectWhole(home);
});

test("a fleet's homes in format 1 run as they did", async () => {
  const [issuer, member] = [copyOf('issuer'), copyOf('member')];
  await issuer.serve();
  await member.serve('--peer', issuer.address);
  for (const home of [issuer, member])
    await eventually(async () => expect(await home.names()).toEqual(['checked', 'plain', 'runner']));
  expect(await issuer.hidden('--local')).toEqual(['drained drained', 'failing-check failing']);
});
