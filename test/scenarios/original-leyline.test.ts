// The test peer has the original Leyline's limits: 100 services in an answer, and 30 frames in a minute.
import { jest } from '@jest/globals';
import { FrameBudget } from '../../src/net/frame-budget.js';
import { Home, serve } from '../support/cli.js';
import { dnsOf } from '../support/dns.js';
import { startOldPeer } from '../support/old-peer.js';
import { seeded } from '../support/random.js';
import { eventually } from '../support/wait.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

async function nodeBeside(peer) {
  const node = await serve('--peer', peer.address, '--dns', '0');
  await node.allow(peer);
  return node;
}

afterEach(() => jest.restoreAllMocks());

test('a peer that hangs up with no result is not taken to have nothing', async () => {
  const peer = await startOldPeer();
  const node = await nodeBeside(peer);
  await peer.ask('useUpLimit');
  for (const path of ['/v1/services', '/v1/prometheus', '/v1/watch', '/v1/health/service/db', '/v1/catalog/node/n'])
    expect([path, (await node.http(path)).status]).toEqual([path, 503]);
  expect(await dnsOf(node)('db')).toBe('ESERVFAIL');
  const direct = ['discover', '--peer', peer.address, '--trust', peer.key];
  for (const args of [direct, [...direct, '--wait', '1s']])
    expect(await new Home().fails(args)).toMatchObject({ exit: 4, hint: expect.stringContaining('no result') });
});

test('an answer that stops at 100 is said to be incomplete, and is no proof that a service is absent', async () => {
  const peer = await startOldPeer();
  await peer.ask(
    'offer',
    times(101, (index) => peer.signer.descriptor(`s${index}`, { metadata: { index: String(index) } })),
  );
  const direct = ['--peer', peer.address, '--trust', peer.key];
  const node = await nodeBeside(peer);
  expect(await dnsOf(node)('s100')).toBe('ESERVFAIL');
  for (const [home, flags] of [
    [new Home(), direct],
    [node, []],
  ]) {
    expect(await home.run(['discover', ...flags])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('incomplete: it lists at most 100'),
    });
    expect(await home.fails(['discover', '--meta', 'index=100', ...flags])).toMatchObject({ exit: 4 });
    expect(await home.names('--name', 'absent', ...flags)).toEqual([]);
  }
});

test('a watch is not emptied while a peer gives no answer', async () => {
  const peer = await startOldPeer();
  const node = await nodeBeside(peer);
  await peer.ask('offer', [peer.signer.descriptor('db', { ttl: 3000 })]);
  const watcher = await node.watch();
  await peer.ask('useUpLimit');
  await eventually(async () => (await node.http('/v1/services')).status === 503, 10_000, 500);
  await node.register('own');
  await watcher.sees('removed', 'db');
  expect(watcher.lines.map(({ type }) => type)).toEqual(['added', 'synced', 'added', 'removed']);
});

test('many lookups leave room for advertisements, and each still gets an answer', async () => {
  const peer = await startOldPeer();
  const node = await nodeBeside(peer);
  for (let count = 0; count < 30; count++) expect((await node.http(`/v1/services?name=n${count}`)).status).toBe(200);
  await node.register('ours');
  await eventually(async () => expect((await peer.ask('received')).at(-1).descriptor?.name).toBe('ours'), 5000);
});

test('under any demand a peer gets at most 29 frames a minute, of which polls and advertisements have their share', () => {
  const dice = seeded(1);
  let now = 0;
  jest.spyOn(performance, 'now').mockImplementation(() => now);
  for (const [lookups, advertisements] of times(10, () => [dice.random(), dice.random()])) {
    const [budget, sent] = [new FrameBudget(), []];
    const ask = (purpose) => budget.spend(purpose) && sent.push({ at: now, purpose });
    for (now = 0; now < 600_000; now += 500) {
      if (now % 30_500 === 0) expect(ask('poll')).toBeTruthy();
      if (dice.chance(lookups)) ask('lookup');
      if (dice.chance(0.5 + advertisements)) ask('advertisement');
    }
    expect(sent.filter(({ at }, index) => at - sent[index - 29]?.at <= 60_000)).toEqual([]);
    expect(sent.filter(({ purpose }) => purpose === 'advertisement').length).toBeGreaterThan(70);
  }
});

test('a null limit or an empty tag in a query is read as the original means it', async () => {
  const [peer, node] = await Promise.all([startOldPeer(), serve()]);
  const ours = await node.register('ours', '--tag', 't');
  expect(await peer.query(node.address, { tags: null, name: null, limit: null })).toEqual([ours]);
  expect(await peer.query(node.address, { tags: ['', 't'] })).toEqual([ours]);
  expect(await peer.query(node.address, { tags: [''] })).toEqual([]);
  expect(await peer.ask('exchange', node.address, [{ kind: 'query', query: { tags: 5 }, requestId: 'r' }])).toEqual([]);
});

test('sixty advertisements on as many streams at once all arrive', async () => {
  const [peer, node] = await Promise.all([startOldPeer(), serve()]);
  await node.allow(peer);
  const messages = times(60, () => ({ kind: 'advertisement', descriptor: peer.signer.descriptor('many') }));
  await peer.ask('spread', node.address, messages);
  expect(await node.names()).toHaveLength(60);
});

test('what is sent to the original is not said to be acknowledged', async () => {
  const peer = await startOldPeer();
  const { code, stderr } = await new Home().run(['register', '--name', 'ours', '--peer', peer.address]);
  expect([code, stderr]).toEqual([0, 'Sent to 1 peer whose protocol does not say whether it arrived.\n']);
});
