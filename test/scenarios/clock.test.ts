import { Home, serve } from '../support/cli.js';
import { homeWithClock } from '../support/clock.js';
import { dnsOf } from '../support/dns.js';
import { eventually } from '../support/wait.js';

const HOUR = 3_600_000;
const isCurrent = ({ advertisedAt }) => Math.abs(advertisedAt - Date.now()) < 60_000;

test('a provider whose clock is stepped an hour either way and back recovers unaided', async () => {
  const provider = await homeWithClock().serve();
  const consumer = await serve('--peer', provider.address);
  await consumer.allow(provider);
  const first = await provider.register('api');

  provider.stepTo(-HOUR);
  const second = await provider.register('api', '--tag', 'behind');
  expect(second.advertisedAt).toBeGreaterThan(first.advertisedAt);
  expect(await consumer.json(['discover'])).toEqual([second]);

  provider.stepTo(HOUR);
  await provider.register('early');
  expect(await consumer.hidden()).toContain('clock-skew early');
  const findings = JSON.parse((await consumer.run(['doctor', '--json'])).stdout);
  expect(findings).toContainEqual(
    expect.objectContaining({ check: 'clock', ok: false, detail: expect.stringContaining('1h ahead') }),
  );

  provider.stepTo(0);
  await eventually(async () =>
    expect((await consumer.json(['discover'])).filter(isCurrent).map(({ name }) => name)).toEqual(['api', 'early']),
  );
  await provider.node.kill();
  await provider.serve('--peer', consumer.address);
  expect(await consumer.names()).toEqual(['api', 'early']);
});

test('a consumer whose clock is stepped an hour ahead says that it cannot tell, and recovers unaided', async () => {
  const provider = await serve();
  const consumer = await homeWithClock().serve('--peer', provider.address);
  await Promise.all([consumer.allow(provider), provider.register('api')]);
  const watcher = await consumer.watch();
  consumer.stepTo(HOUR);
  await eventually(async () => expect((await consumer.http('/v1/services')).status).toBe(503));
  await eventually(async () => {
    const { code, stdout } = await consumer.run(['discover', '--explain', '--json']);
    expect([code, JSON.parse(stdout).hidden]).toMatchObject([4, [{ reason: 'clock-skew', name: 'api' }]]);
  });
  expect((await consumer.json(['status'])).state).toBe('clock-skew');
  expect(watcher.lines.map(({ type }) => type)).not.toContain('removed');
  consumer.stepTo(0);
  expect(await consumer.names('--wait', '20s')).toEqual(['api']);
});

test('two members with the same wrong clock do not vouch for each other, or for a job', async () => {
  const issuer = await serve();
  await issuer.register('api', '--url', 'tcp://10.0.0.9:80');
  const members = await Promise.all([homeWithClock().serve('--dns', '0'), homeWithClock().serve()]);
  for (const each of members) await each.join(issuer);
  const [member] = members;
  const watcher = await member.watch('--name', 'api');
  await eventually(async () => (await member.json(['peers'])).filter(({ connected }) => connected).length === 2);
  const job = homeWithClock(HOUR);
  job.env.LEYLINE_PASS = (await issuer.run(['pass', '--name', 'ci'])).stdout.trim();
  for (const each of members) each.stepTo(HOUR);
  await eventually(async () => (await member.http('/v1/services?name=other')).status === 200);
  for (const each of [member, job])
    expect(await each.fails(['resolve', 'api'])).toMatchObject({ exit: 4, message: expect.stringContaining('clock') });
  expect([await dnsOf(member)('api'), await dnsOf(member)('other')]).toEqual(['ESERVFAIL', 'ENOTFOUND']);
  expect(watcher.lines.map(({ type }) => type)).not.toContain('removed');
});

test('a job whose clock is an hour ahead says that it cannot tell what matches, even if a member is as wrong', async () => {
  const issuer = await serve();
  await issuer.register('api');
  const [member, sound] = await Promise.all([homeWithClock().serve(), serve()]);
  for (const each of [member, sound]) await each.join(issuer);
  member.stepTo(HOUR);
  await eventually(async () => expect((await member.json(['status'])).state).toBe('clock-skew'));
  const job = homeWithClock(HOUR);
  job.env.LEYLINE_PASS = (await issuer.run(['pass', '--name', 'ci'])).stdout.trim();
  for (const lookup of [['discover'], ['resolve', 'api', '--wait', '1s']])
    expect(await job.fails(lookup)).toMatchObject({ exit: 4, message: expect.stringContaining('clock') });
});

test('a provider suspended for longer than its TTL comes back', async () => {
  const provider = await serve();
  const consumer = await serve('--peer', provider.address);
  await Promise.all([consumer.allow(provider), provider.register('api', '--ttl', '1s')]);
  provider.node.child.kill('SIGSTOP');
  await eventually(async () => {
    const { code, stdout } = await consumer.run(['discover', '--explain', '--json']);
    expect([code, JSON.parse(stdout)]).toMatchObject([4, { hidden: [{ reason: 'expired', name: 'api' }] }]);
  });
  provider.node.child.kill('SIGCONT');
  expect(await consumer.names('--wait', '20s')).toEqual(['api']);
});

test.each([
  ['behind', -50_000],
  ['ahead', 50_000],
])('a provider whose clock is 50 s %s keeps its services until it dies', async (_, offset) => {
  const provider = await homeWithClock(offset).serve();
  const consumer = await serve('--peer', provider.address);
  await consumer.allow(provider);
  const watcher = await consumer.watch();
  const { advertisedAt } = await provider.register('api', '--ttl', '2s');
  await eventually(async () => {
    const [service] = (await consumer.http('/v1/services')).json();
    expect(service.advertisedAt).toBeGreaterThan(advertisedAt + 2000);
  });
  expect(await new Home().names('--peer', provider.address, '--trust', provider.key)).toEqual(['api']);
  expect(watcher.lines.map(({ type }) => type)).toEqual(['synced', 'added']);
  await provider.node.kill();
  await watcher.sees('removed', 'api');
});
