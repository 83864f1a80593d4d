// What an operator is told when something is missing or wrong.
import { cpSync, mkdirSync } from 'node:fs';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Home, freePort } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { fleet, sees } from '../support/fleet.js';
import { eventually } from '../support/wait.js';

const said = async (home, ...args) => (await home.run(args)).stderr;
const hints = async (home, ...filters) =>
  (await home.json(['discover', '--explain', ...filters])).hidden.map(({ hint }) => hint);

test('a revoked host is not advised back in, and once it has joined again its old key is blamed for nothing', async () => {
  const [issuer, db] = await fleet('db');
  await issuer.json(['trust', 'revoke', 'db']);
  expect(await issuer.json(['peers'])).toMatchObject([{ label: 'db', trusted: false, distrust: 'revoked' }]);
  await issuer.node.until(({ stderr }) => stderr.includes('member revoked'));
  for (const home of [issuer, db]) expect((await home.run(['doctor'])).stdout).not.toContain('trust allow');

  await db.stop();
  await db.json(['keys', 'gen', '--force']);
  await db.json(['join', (await issuer.json(['invite'])).token, '--name', 'db']);
  await db.serve();
  await sees(issuer, ['db', 'issuer']);
  expect((await issuer.json(['peers'])).map(({ publicKey }) => publicKey)).toEqual([db.key]);
  expect(await issuer.hidden()).toEqual([]);
  expect((await issuer.run(['doctor'])).code).toBe(0);
});

test('an empty answer names a near miss, or a peer that keeps its fleet from this node', async () => {
  const [issuer, web] = await fleet('web');
  await web.register('summariser', '--tag', 'skill:summarise,GPU');
  expect(await said(issuer, 'discover', '--tag', 'skill:sumarise')).toContain('Did you mean "skill:summarise"?');
  expect(await said(issuer, 'discover', '--name', 'sumariser')).toContain('Did you mean "summariser"?');
  expect(await said(issuer, 'discover', '--tag', 'skill:translate')).not.toContain('Did you mean');
  expect(await said(issuer, 'discover', '--name', 'db')).not.toContain('Did you mean');
  expect(await said(issuer, 'discover', '--tag', 'gpu')).toContain('Did you mean "GPU"?');
  expect(await said(issuer, 'discover', '--name', 'summairser')).toContain('Did you mean "summariser"?');
  expect(await said(issuer, 'discover', '--tag', 'skill')).toContain('Did you mean "skill:*"?');
  expect(await said(issuer, 'discover', '--provider', 'Web')).toContain('Did you mean "web"?');
  expect(await said(web, 'drain', 'summarizer')).toContain('Did you mean "summariser"?');

  const outsider = new Home();
  await outsider.allow(issuer, '--issuer', '--label', 'hub');
  const asking = ['discover', '--peer', issuer.address, '--name', 'summariser'];
  for (const args of [asking, [...asking, '--wait', '1s']])
    // On a busy host, a second can pass before the peer has answered.
    await eventually(async () => expect(await said(outsider, ...args)).toContain('Not trusted by hub'));
  await outsider.join(issuer);
  expect(await outsider.names('--name', 'summariser')).toEqual(['summariser']);
});

test('both ends name the tag that is out of scope, and a member is sent back to its issuer', async () => {
  const [issuer, job] = await fleet('job');
  const { token } = await issuer.json(['invite', '--tag', 'ci:*', '--valid', '2h']);
  expect((await job.run(['join', token, '--name', 'job'])).stdout).toContain('joined as job (tags ci:*, expires ');
  const fault = 'its tag "prod" is outside the scope "ci:*"';
  expect(await said(job, 'register', '--name', 'job', '--tag', 'ci:unit,prod')).toContain(fault);
  expect((await job.run(['discover', '--local'])).stdout).toContain(fault);
  expect(await job.run(['doctor'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/note +membership .* ends in[^]*note +scope/),
  });
  const [hint] = await hints(issuer, '--name', 'job');
  expect(hint).toContain(fault);
  expect(hint).toContain('leyline invite --tag');
  expect(hint).not.toContain('trust allow');

  expect(await said(issuer, 'trust', 'allow', 'job', '--tag', 'prod')).toContain(
    'replaces the limits of that membership',
  );
  expect(await hints(issuer, '--name', 'job')).toEqual([expect.stringMatching(`"ci:unit".*trust allow ${job.key}`)]);
});

test('doctor fails once a membership is over, and the issuer is not advised to allow the key instead', async () => {
  const [issuer, job] = await fleet('job');
  await job.join(issuer, '--valid', '1s');
  await sees(issuer, ['issuer']);
  const { stdout } = await job.run(['doctor']);
  expect(stdout).toMatch(/FAIL +membership/);
  expect(stdout).not.toContain('trust allow');
  expect(await issuer.json(['trust', 'pending'])).toEqual([]);
  expect(await hints(issuer, '--name', 'job')).toEqual([expect.stringMatching(/must join again.*leyline invite$/)]);
  expect((await issuer.run(['doctor'])).stdout).toMatch(/not trusted here\n.*must join again/);
});

test('a revoked node names the revocation, and not the network, as why it cannot tell', async () => {
  const [issuer, db] = await fleet('db');
  await issuer.json(['trust', 'revoke', 'db']);
  await eventually(async () => (await db.json(['status'])).state === 'cut-off');
  const told = [
    await said(db, 'status'),
    (await db.run(['doctor'])).stdout,
    await said(db, 'discover', '--name', 'other'),
    await said(db, 'discover', '--name', 'db'),
    (await db.http('/v1/services?name=other')).json().error.message,
  ];
  for (const text of told)
    expect([/revoked/.test(text), /cut off|leyline peers/.test(text), text]).toEqual([true, false, text]);
  expect((await db.run(['discover', '--name', 'issuer', '--min', '1'])).code).toBe(4);
});

test('a stopped provider is blamed only for what it had, and a revoked pipeline is told so', async () => {
  const [issuer, , db] = await fleet('web', 'db');
  const pipeline = new Home();
  await pipeline.json(['join', (await issuer.json(['invite'])).token, '--name', 'pipeline']);
  await sees(issuer, ['db', 'issuer', 'web']);
  await db.stop();
  for (const name of ['web', 'pipeline']) await issuer.json(['trust', 'revoke', name]);

  const { stdout } = await pipeline.run(['doctor']);
  expect(stdout).toMatch(/FAIL +membership .* was revoked/);
  expect(await said(pipeline, 'discover', '--name', 'issuer')).toContain('This key was revoked');
  expect((await issuer.hidden()).sort()).toEqual(['revoked web', 'stopped db']);
  // A revoked node runs on, and may offer anything.
  expect(await issuer.hidden('--name', 'other')).toEqual(['revoked']);
  expect(await issuer.hidden('--name', 'other', '--provider', 'db')).toEqual(['stopped']);
});

test('a stopped provider is still blamed once some of its services have been forgotten', async () => {
  const [issuer, a, b] = await fleet('a', 'b');
  for (const [prefix, home] of Object.entries({ a, b })) {
    const services = Array.from({ length: 600 }, (_, index) => ({ name: `${prefix}-${index}` }));
    await home.json(['register', '--file', '-'], { input: JSON.stringify(services) });
  }
  const holds = (remote) =>
    eventually(async () => expect((await issuer.json(['status'])).services.remote).toBe(remote));
  await holds(1202);
  await a.stop();
  await holds(601);
  await b.stop();
  await holds(0);
  await b.serve();
  await holds(601);
  expect(await issuer.hidden('--name', 'forgotten')).toEqual(['stopped']);
});

test('a member that rotated and joined again with a wider scope is not warned of the old one', async () => {
  const [issuer, job] = await fleet('job');
  await job.join(issuer, '--tag', 'ci:*');
  await job.json(['keys', 'rotate']);
  expect((await job.json(['status'])).warnings).toMatchObject([{ check: 'scope' }]);
  await job.join(issuer);
  await sees(issuer, ['issuer', 'job']);
  expect((await job.json(['status'])).warnings).toEqual([]);
});

test('a service that has never passed is traced to its own node, running or not', async () => {
  const [issuer, web] = await fleet('web');
  await web.register('sick', '--check-tcp', `127.0.0.1:${await freePort()}`);
  expect(await issuer.hidden('--name', 'sick')).toEqual(['failing-check sick']);
  expect(await said(issuer, 'discover', '--name', 'web', '--explain')).toBe('');
  await web.node.kill();
  expect(await web.hidden('--name', 'sick')).toEqual(['stopped sick']);
  await eventually(async () =>
    expect(await said(issuer, 'discover', '--name', 'sick')).toContain('cannot reach any of its peers'),
  );
});

test('draining again keeps the reason unless a new one is given', async () => {
  const home = new Home();
  await home.register('api');
  for (const [args, reason] of [
    [['--reason', 'upgrade'], 'upgrade'],
    [[], 'upgrade'],
    [['--reason', 'move'], 'move'],
  ]) {
    await home.json(['drain', 'api', ...args]);
    expect(await said(home, 'discover', '--local', '--json')).toBe(`api is drained (${reason})\n`);
  }
});

test('a home restored from before its key was rotated says so, and never that nothing matches', async () => {
  const [, db] = await fleet('db');
  await db.stop();
  const restored = new Home();
  cpSync(db.path, restored.path, { recursive: true });
  await db.serve();
  await db.json(['keys', 'rotate']);
  await db.stop();
  await restored.serve();
  expect(await restored.fails(['discover', '--name', 'issuer'])).toMatchObject({
    exit: 4,
    hint: expect.stringContaining('was rotated'),
  });
  const { stdout } = await restored.run(['doctor']);
  expect(stdout).toContain('rotated elsewhere');
  expect(stdout).not.toContain('trust allow');
});

test('a command that the running node is too old for says how to replace that node', async () => {
  const home = new Home();
  mkdirSync(home.path);
  const error = { code: 'not-found', message: 'no such thing' };
  // As 0.1 answers: an operation's failure comes in a 200.
  const old = createServer(({ url }, response) =>
    response.writeHead(url.startsWith('/v1/call/') ? 200 : 404).end(JSON.stringify({ error })),
  );
  await once(old.listen(join(home.path, 'leyline.sock')), 'listening');
  later(() => void old.close());
  for (const args of [['resolve', 'api'], ['restart']]) expect((await home.fails(args)).hint).toContain('leyline stop');
});
