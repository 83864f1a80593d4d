import { Clock } from '../../src/model/clock.js';
import { LIMITS } from '../../src/model/limits.js';
import { admit } from '../../src/registry/admission.js';
import { MemoryBudget } from '../../src/registry/memory-budget.js';
import { Registry } from '../../src/registry/registry.js';
import { Trust } from '../../src/trust/trust.js';
import { Signer } from '../support/signer.js';

const [MiB, SECOND, DAY] = [2 ** 20, 1000, 86_400_000];
const provider = new Signer();
const template = provider.descriptor('template');
const idOf = (number) => number.toString(16).padStart(32, '0');
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** A registry on a clock that `pass` moves, which takes every signature for good. */
function setUp({ heap = 1024 * MiB, signers = [provider] } = {}) {
  let passed = 0;
  const clock = new Clock({ wall: () => template.advertisedAt + passed, elapsed: () => passed });
  const trust = new Trust(new Signer().key, () => clock.source.wall());
  trust.setEntries(signers.map(({ key }) => ({ publicKey: key, action: 'allow' })));
  const registry = new Registry(trust, clock, new MemoryBudget(heap));
  return {
    registry,
    holding: registry.holding(provider.key),
    offer: async (records) =>
      (await admit({ registry, verify: async (all) => all.map(() => true) }, records)).map(({ outcome }) => outcome),
    pass(time) {
      passed += time;
      while (registry.work());
    },
  };
}

const withdrawal = (id, fields) => ({
  kind: 'withdrawal',
  provider: provider.key,
  id,
  at: template.advertisedAt,
  until: template.advertisedAt + template.ttl,
  reason: 'unregistered',
  signature: template.signature,
  ...fields,
});

test('small records with many keys of their own are charged for the memory that they take', async () => {
  const other = new Signer();
  const { offer, holding } = setUp({ heap: 8 * MiB, signers: [provider, other] });
  const costly = times(500, (index) => ({
    ...template,
    id: idOf(index),
    metadata: Object.fromEntries(times(64, (key) => [`${index}-${key}`, ''])),
  }));
  expect(new Set(await offer(costly))).toEqual(new Set(['admitted', 'over-quota']));
  expect(holding.usage.bytes).toBeLessThan(MiB);

  // What is held can still be renewed, and the provider has not shut out another.
  const renewal = { ...costly[0], advertisedAt: template.advertisedAt + 1 };
  expect(await offer([renewal, other.descriptor('small')])).toEqual(['admitted', 'admitted']);
});

test('a provider is held to a rate of renewals, and gets back what its services used as they end', async () => {
  const { offer, holding, pass } = setUp();
  const outcomes = await offer(times(2100, (index) => ({ ...template, id: idOf(index), ttl: SECOND })));
  expect(outcomes.slice(0, LIMITS.providerRenewals)).not.toContain('over-quota');
  expect(outcomes.at(-1)).toBe('over-quota');
  pass(SECOND);
  expect(holding.usage).toEqual({ services: 0, bytes: 0, memory: 0, renewals: 0 });
});

test('a withdrawal is kept for two days at most, whatever its dates', async () => {
  const { offer, holding, pass } = setUp();
  const [soon, never] = [template.advertisedAt + DAY, 7e15];
  expect(
    await offer([
      withdrawal(idOf(1), { at: soon, until: never }),
      withdrawal(idOf(2), { at: never - 1, until: never }),
    ]),
  ).toEqual(['admitted', 'clock-skew']);
  pass(2 * DAY - SECOND);
  expect(holding.tombstones.size).toBe(1);
  pass(2 * LIMITS.clockSkew);
  expect(holding.tombstones.size).toBe(0);
});

test("withdrawals go with their provider's trust", async () => {
  const { offer, registry, holding, pass } = setUp();
  await offer(times(10, (index) => withdrawal(idOf(index))));
  expect(holding.tombstones.size).toBe(10);
  registry.trust.setEntries([]);
  pass(0);
  expect(holding.tombstones.size).toBe(0);
});

test('padded withdrawals push out the oldest, and the newest still takes effect', async () => {
  const { offer, registry, holding } = setUp({ heap: 4 * MiB });
  const padding = 'x'.repeat(60_000);
  await offer([template, ...times(100, (index) => withdrawal(idOf(index), { padding })), withdrawal(template.id)]);
  expect(holding.tombstones.size).toBeLessThan(20);
  expect([await offer([template]), registry.find({})]).toEqual([['known'], []]);
});

test('a running provider whose clock is behind has its TTL from arrival, and its withdrawals count', async () => {
  const { offer, registry, holding, pass } = setUp();
  const at = template.advertisedAt - 50 * SECOND;
  const late = (index) => ({ ...template, id: idOf(index), advertisedAt: at, ttl: 5 * SECOND });
  expect(await offer([late(1)])).toEqual(['expired']);

  registry.setReachable(holding, true);
  const tooLate = { ...late(3), advertisedAt: at - 20 * SECOND };
  expect(await offer([late(1), late(2), tooLate])).toEqual(['admitted', 'admitted', 'expired']);
  await offer([withdrawal(idOf(2), { at, until: at + 5 * SECOND })]);
  pass(5 * SECOND - 1);
  expect(registry.find({}).map(({ id }) => id)).toEqual([idOf(1)]);
  pass(1);
  expect(registry.find({})).toEqual([]);
});
