import { execSync } from 'node:child_process';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Store } from '../../src/home/store.js';
import { temporaryDirectory } from '../support/dispose.js';

async function opened(path, writable = true) {
  const store = new Store(() => undefined);
  await store.load(path, writable);
  return store;
}

async function written(transactions) {
  const path = join(temporaryDirectory(), 'journal');
  const store = await opened(path);
  for (const changes of transactions) await store.commit(changes);
  await store.close();
  return path;
}

const keysIn = async (path) => [...(await opened(path, false)).table('clock').keys()].join('');

test('a write cut short at any byte loses only itself, and the next one succeeds', async () => {
  const path = await written([
    [['clock', 'a', 1]],
    [
      ['clock', 'b', 1],
      ['clock', 'c', 1],
    ],
  ]);
  const whole = readFileSync(path);
  for (let length = whole.lastIndexOf('\n', -2) + 1; length < whole.length; length++) {
    writeFileSync(path, whole.subarray(0, length));
    const store = await opened(path);
    await store.commit([['clock', 'd', 1]]);
    await store.close();
    expect(await keysIn(path)).toBe('ad');
  }
});

test('a transaction of several lines counts only when whole', async () => {
  const path = await written([[['clock', 'a', 1]], [...'bcd'].map((key) => ['clock', key, 'x'.repeat(300_000)])]);
  expect(await keysIn(path)).toBe('abcd');
  const whole = readFileSync(path);
  writeFileSync(path, whole.subarray(0, whole.lastIndexOf('\n', -2) + 1));
  expect(await keysIn(path)).toBe('a');
});

test('a changed byte anywhere is reported, never skipped', async () => {
  const path = await written([[['clock', 'a', 1]], [['clock', 'b', 1]]]);
  const whole = readFileSync(path);
  for (let index = 0; index < whole.length; index++) {
    writeFileSync(
      path,
      whole.map((byte, at) => (at === index ? byte ^ 1 : byte)),
    );
    await expect(opened(path)).rejects.toMatchObject({ code: 'damaged-file', message: expect.stringContaining(path) });
  }
});

test('the file stays in proportion to what it holds', async () => {
  const path = await written([
    [['clock', 'a', 1]],
    ...Array.from({ length: 300 }, () => [['clock', 'b', 'x'.repeat(10_000)]]),
  ]);
  expect(statSync(path).size).toBeLessThan(400_000);
  expect(await keysIn(path)).toBe('ab');
});

const PAGE = 4096;
const small = (keys) => [...keys].map((key) => [['clock', key, 'x'.repeat(300)]]);

test('a last write with any of its pages missing, as after a power cut, loses only itself', async () => {
  const path = await written([...small('a'), [['clock', 'b', 'x'.repeat(3 * PAGE)]]]);
  const whole = readFileSync(path);
  const start = whole.lastIndexOf('\n', -2) + 1;
  for (let missing = 1; missing < 2 ** 4; missing++) {
    writeFileSync(
      path,
      whole.map((byte, at) => (at >= start && missing & (1 << Math.floor(at / PAGE)) ? 0 : byte)),
    );
    const store = await opened(path);
    await store.commit([['clock', 'c', 1]]);
    await store.close();
    expect(await keysIn(path)).toBe('ac');
  }
});

test('zeros over writes that were acknowledged are damage, even where they reach the last line', async () => {
  const path = await written(small('abcdefghijklmnopqrstuvwxyz'));
  const whole = readFileSync(path);
  const spans = [
    [PAGE, 2 * PAGE],
    [2 * PAGE, whole.length - 50],
    [2 * PAGE, whole.length],
  ];
  for (const [from, to] of spans) {
    writeFileSync(path, Buffer.from(whole).fill(0, from, to));
    await expect(opened(path)).rejects.toMatchObject({ code: 'damaged-file' });
  }
});

test('the command in the message about damage recovers all that came before it', async () => {
  const path = await written(small('abc'));
  writeFileSync(path, readFileSync(path, 'utf8').replace('"b"', '"B"'));
  const { hint } = await opened(path).catch((error) => error);
  execSync(hint.slice(hint.indexOf('cp ')));
  expect(await keysIn(path)).toBe('a');
  expect(readFileSync(`${path}.damaged`, 'utf8')).toContain('"c"');
});
