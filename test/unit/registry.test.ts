import { setImmediate as nextTurn } from 'node:timers/promises';
import * as fc from 'fast-check';
import { Clock } from '../../src/model/clock.js';
import { LIMITS } from '../../src/model/limits.js';
import { encodeRecord, ofDescriptor } from '../../src/model/records.js';
import { Trust } from '../../src/trust/trust.js';
import { admit } from '../../src/registry/admission.js';
import { Registry } from '../../src/registry/registry.js';
import { Signer } from '../support/signer.js';

const provider = new Signer();
const acceptAll = async (checks) => checks.map(() => true);
const template = provider.descriptor('template');
const idOf = (number) => number.toString(16).padStart(32, '0');

function newRegistry() {
  const trust = new Trust(new Signer().key, Date.now);
  trust.setEntries([{ publicKey: provider.key, action: 'allow' }]);
  return new Registry(trust, new Clock());
}

test('the indexes give what a plain scan would, in order, through updates', async () => {
  const text = (maxLength) => fc.string({ unit: fc.constantFrom(...'abcdEF\u0461\u4000'), minLength: 1, maxLength });
  const service = fc.record({
    id: fc.nat(150).map(idOf),
    name: text(4),
    tags: fc.array(text(2), { maxLength: 3 }),
    metadata: fc.dictionary(text(1), text(2), { maxKeys: 2 }),
  });
  const query = fc.record(
    {
      name: text(3),
      exact: fc.boolean(),
      tags: fc.array(text(2), { minLength: 1, maxLength: 2 }),
      metadata: fc.dictionary(text(1), fc.option(text(2)), { maxKeys: 1 }),
      limit: fc.nat(5),
    },
    { requiredKeys: [] },
  );
  await fc.assert(
    fc.asyncProperty(
      fc.array(service, { minLength: 200, maxLength: 200 }),
      fc.array(query, { minLength: 40, maxLength: 40 }),
      async (services, queries) => {
        const registry = newRegistry();
        await admit(
          { registry, verify: acceptAll },
          services.map((each, index) => ({ ...template, ...each, advertisedAt: template.advertisedAt + index })),
        );
        const latest = [...new Map(services.map((each) => [each.id, each])).values()].sort((a, b) =>
          `${a.name} ${a.id}` < `${b.name} ${b.id}` ? -1 : 1,
        );
        for (const { name = '', exact, tags, metadata = {}, limit } of queries) {
          const isWhole = (each) => each.name.toLowerCase() === name.toLowerCase();
          const matches = (each) =>
            (exact ? isWhole(each) : each.name.toLowerCase().includes(name.toLowerCase())) &&
            (!tags || tags.some((tag) => each.tags.includes(tag))) &&
            Object.entries(metadata).every(
              ([key, value]) => key in each.metadata && [null, each.metadata[key]].includes(value),
            );
          expect(registry.find({ name, exact, tags, metadata, limit }).map(({ id }) => id)).toEqual(
            latest
              .filter(matches)
              .sort((a, b) => isWhole(b) - isWhole(a))
              .slice(0, limit)
              .map(({ id }) => id),
          );
        }
      },
    ),
    { seed: 1, numRuns: 12 },
  );
});

test('a selective lookup reads few services, and a provider is held to its quota', async () => {
  const registry = newRegistry();
  const large = Object.fromEntries(Array.from({ length: 15 }, (_, key) => [key, 'x'.repeat(4096)]));
  const services = Array.from({ length: 2300 }, (_, index) => ({
    ...template,
    id: idOf(index),
    name: `service-${index}`,
    tags: [`tag-${index}`],
    metadata: { ...large, n: String(index) },
  }));
  const outcomes = (await admit({ registry, verify: acceptAll }, services)).map(({ outcome }) => outcome);
  expect(new Set(outcomes)).toEqual(new Set(['admitted', 'over-quota']));
  expect(registry.holding(provider.key).usage.bytes).toBeLessThanOrEqual(LIMITS.providerBytes);

  const touched = new Set();
  for (const held of registry.find({})) {
    for (const [field, value] of Object.entries(held))
      Object.defineProperty(held, field, { get: () => (touched.add(held), value) });
  }
  for (const query of [{ name: 'Service-1234', exact: true }, { tags: ['tag-1234'] }, { id: idOf(1234) }])
    expect(registry.find(query)).toHaveLength(1);
  expect(touched.size).toBeLessThan(30);
});

test('blocking many providers hides them at once, and purges them a slice at a time', async () => {
  const registry = newRegistry();
  const signers = Array.from({ length: 50 }, () => new Signer());
  const listing = (action) => signers.map(({ key }) => ({ publicKey: key, action }));
  registry.trust.setEntries(listing('allow'));
  for (const signer of signers) {
    const one = signer.descriptor('service');
    await admit(
      { registry, verify: acceptAll },
      Array.from({ length: 40 }, (_, index) => ({ ...one, id: idOf(index) })),
    );
  }
  let backlog = false;
  registry.on('backlog', () => (backlog = true));

  registry.trust.setEntries(listing('block'));
  expect(registry.find({})).toEqual([]);
  expect([backlog, registry.index.size > 1500]).toEqual([true, true]);
  while (registry.work());
  expect([registry.index.size, registry.shown.remote]).toEqual([0, 0]);
});

test('records in any order leave the same service, or none if a withdrawal is the newest', async () => {
  const { id, advertisedAt } = template;
  const record = fc.tuple(fc.boolean(), fc.nat(6)).map(([withdraws, step]) => {
    const at = advertisedAt + step;
    return withdraws
      ? {
          kind: 'withdrawal',
          provider: provider.key,
          id,
          at,
          until: at + 300_000,
          reason: 'drained',
          signature: template.signature,
        }
      : { ...template, name: `v${step}`, advertisedAt: at };
  });
  await fc.assert(
    fc.asyncProperty(fc.array(record, { minLength: 1 }), async (records) => {
      const registry = newRegistry();
      for (const each of records) await admit({ registry, verify: acceptAll }, [each]);
      const newest = records.toSorted((a, b) => (a.at ?? a.advertisedAt - 0.5) - (b.at ?? b.advertisedAt - 0.5)).at(-1);
      expect(registry.find({}).map(({ name }) => name)).toEqual(newest.kind ? [] : [newest.name]);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('strangers cannot grow the lists of refusals and pending keys', async () => {
  const registry = newRegistry();
  const keys = Array.from({ length: 3000 }, (_, index) => idOf(index).repeat(2));
  await admit(
    { registry, verify: acceptAll },
    keys.map((providerPubkey) => ({ ...template, providerPubkey })),
  );
  for (const key of keys) registry.absences.sawKey(key, 0);
  expect([registry.absences.services.size, registry.absences.keys.size, registry.holdings.size]).toEqual([
    LIMITS.refusals,
    LIMITS.keysSeen,
    0,
  ]);
});

test('a lookup too long for one turn lists each service once, though all are renamed meanwhile', async () => {
  const registry = newRegistry();
  const count = 20_000;
  const store = (prefix, later) => {
    for (let index = 0; index < count; index++) {
      const descriptor = { ...template, id: idOf(index), name: `${prefix}-${idOf(index)}` };
      descriptor.advertisedAt += later;
      registry.store(ofDescriptor(descriptor), Buffer.from(JSON.stringify(descriptor, Object.keys(descriptor).sort())));
    }
  };
  store('b', 0);
  let seen = 0;
  const finding = registry.findInSlices({}, () => {
    // Uses up the first slice, however fast the host is.
    if (seen++ === 0) for (const end = performance.now() + 10; performance.now() < end;);
    return true;
  });
  while (seen === 0) await nextTurn();
  expect(seen).toBeLessThan(count);
  store('a', 1);
  const names = (found) => found.map(({ name }) => name);
  const all = (prefix) => Array.from({ length: count }, (_, index) => `${prefix}-${idOf(index)}`);
  expect(names(await finding)).toEqual(all('b'));
  expect(names(await registry.findInSlices({ limit: count - 1 }))).toEqual(all('a').slice(0, -1));
});

describe('a lookup by metadata among thousands', () => {
  const count = 3000;
  let later = 0;
  function store(registry, index, metadata) {
    const descriptor = { ...template, id: idOf(index), metadata, advertisedAt: template.advertisedAt + later++ };
    registry.store(ofDescriptor(descriptor), encodeRecord(ofDescriptor(descriptor)).bytes);
  }
  function filled() {
    const registry = newRegistry();
    for (let index = 0; index < count; index++) store(registry, index, index % 100 ? {} : { build: `b${index % 200}` });
    return registry;
  }
  const found = async (registry, metadata) =>
    (await registry.findInSlices({ metadata })).map(({ id }) => Number.parseInt(id, 16));

  test('looks only at the matches once its key has been asked for, and follows changes', async () => {
    const registry = filled();
    expect(await found(registry, { build: 'b100' })).toHaveLength(15);
    store(registry, 1, { build: 'new' });
    store(registry, 100, { build: 'new' });
    store(registry, 200, {});
    expect(await found(registry, { build: 'new' })).toEqual([1, 100]);
    expect(await found(registry, { build: null })).toHaveLength(30);
    const candidates = (build) => registry.index.countCandidates({ metadata: { build } });
    expect(['b0', 'b100', 'new', 'none', null].map(candidates)).toEqual([14, 14, 2, 0, 30]);
  });

  test('is right about services that change while their key is being indexed', async () => {
    const registry = filled();
    // Uses up the first two slices, however fast the host is, so that the pass is under way a turn later.
    const slowly = () => {
      for (const end = performance.now() + 10; performance.now() < end;);
    };
    for (const index of [0, 200])
      store(registry, index, Object.defineProperty({}, 'build', { get: () => (slowly(), 'slow'), enumerable: true }));
    const first = found(registry, { build: 'new' });
    await nextTurn();
    for (const index of [1, 2900]) store(registry, index, { build: 'new' });
    expect(await first).toEqual([1, 2900]);
    expect(await found(registry, { build: 'b100' })).not.toContain(2900);
    expect(registry.index.countCandidates({ metadata: { build: null } })).toBe(31);
  });

  test('keeps indexes only for the keys last asked for', async () => {
    const registry = filled();
    for (const key of ['build', ...Array.from({ length: 32 }, (_, index) => `key-${index}`)])
      await found(registry, { [key]: null });
    const candidates = (key) => registry.index.countCandidates({ metadata: { [key]: null } });
    expect(['build', 'key-0'].map(candidates)).toEqual([count, 0]);
  });
});

test('a search by text with more matches than are scored still puts the best first, and loses none', async () => {
  const registry = newRegistry();
  const count = 2500;
  for (let index = 0; index < count; index++) {
    const description = index === count - 1 ? 'weather forecast' : 'weather';
    const descriptor = { ...template, id: idOf(index), description };
    registry.store(ofDescriptor(descriptor), Buffer.from(JSON.stringify(descriptor)));
  }
  const ids = (await registry.findInSlices({ text: 'weather forecasts' })).map(({ id }) => id);
  expect([ids[0], new Set(ids).size, ids.length]).toEqual([idOf(count - 1), count, count]);
});
