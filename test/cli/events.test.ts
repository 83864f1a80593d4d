import { appendFileSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { LIMITS } from '../../src/model/limits.js';
import { parseMoment } from '../../src/util/moment.js';
import { pair, serve } from '../support/cli.js';

const eventsOf = async (node, ...filters) =>
  (await node.json(['events', ...filters])).map(({ type, name, reason }) =>
    [type, name, reason].filter(Boolean).join(' '),
  );

test('events tell what happened, when and why, and are the same after a restart', async () => {
  const { provider, consumer } = await pair();
  const began = Date.now();
  const watcher = await consumer.watch();
  await provider.register('db', '--tag', 'store');
  await provider.register('api', '--instance', 'blue');
  await provider.register('api', '--instance', 'blue', '--meta', 'version=2');
  await provider.json(['drain', 'api', '--reason', 'kernel upgrade']);
  const { at } = await watcher.sees('removed', 'api');

  const events = await consumer.json(['events', '--since', '1h']);
  expect(await eventsOf(consumer)).toEqual(['added db', 'added api', 'updated api', 'removed api drained']);
  expect(events.at(-1)).toMatchObject({ instance: 'blue', detail: 'kernel upgrade', providerPubkey: provider.key });
  expect(at).toBeGreaterThan(began);
  expect(Math.abs(events.at(-1).at - at)).toBeLessThan(1000);
  expect(await eventsOf(consumer, '--tag', 'store')).toEqual(['added db']);
  expect(await eventsOf(consumer, '--meta', 'version=2', '--limit', '1')).toEqual(['removed api drained']);
  expect(await eventsOf(consumer, '--since', new Date(events[3].at).toISOString())).toEqual(['removed api drained']);

  await consumer.stop();
  expect(await consumer.json(['events'])).toEqual(events);
  appendFileSync(join(consumer.path, 'state/history'), '\n{"at":17');
  await provider.register('cache');
  await consumer.serve('--peer', provider.address);
  await consumer.names('--min', '2', '--wait', '10s');
  expect(await consumer.json(['events'])).toEqual([...events, expect.objectContaining({ name: 'cache' })]);
});

test('the history keeps the latest events, within its limit', async () => {
  const node = await serve();
  const metadata = Object.fromEntries(Array.from({ length: 60 }, (_, key) => [key, 'x'.repeat(512)]));
  const body = Array.from({ length: 400 }, (_, index) => ({ name: `large-${index}`, metadata }));
  await node.http('/v1/services', { method: 'POST', body });
  const events = await eventsOf(node);
  expect(events.at(-1)).toBe('added large-399');
  expect(events).not.toContain('added large-0');
  const files = readdirSync(join(node.path, 'state')).filter((name) => name.startsWith('history'));
  const size = files.reduce((sum, name) => sum + statSync(join(node.path, 'state', name)).size, 0);
  expect(size).toBeLessThanOrEqual(LIMITS.historyBytes);
});

test('--since reads a duration, an ISO time or a Unix time, and nothing else', () => {
  const now = Date.UTC(2027, 0, 31, 12);
  const read = (text) => parseMoment(text, now);
  const threeAm = Date.UTC(2027, 0, 31, 3);
  for (const text of ['9h', '2027-01-31 04:00+01:00', '2027-01-31t03:00:00z', `${threeAm}`, `${threeAm / 1000}`])
    expect(read(text)).toBe(threeAm);
  expect(read('2027-01-31')).toBe(new Date(2027, 0, 31).getTime());
  expect(['', 'yesterday', '2027-02-30', '2027-13-01', '31/01/2027'].map(read)).toEqual(Array(5).fill(undefined));
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'0129-:T Zh.+'), maxLength: 25 }), (text) => {
      const time = read(text);
      return time === undefined || (Number.isSafeInteger(time) && time >= 0);
    }),
    { seed: 1 },
  );
});
