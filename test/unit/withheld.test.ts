import { Clock } from '../../src/model/clock.js';
import { withheldNote, withheldNoteId } from '../../src/model/withheld-note.js';
import { admit } from '../../src/registry/admission.js';
import { Registry } from '../../src/registry/registry.js';
import { Trust } from '../../src/trust/trust.js';
import { tryJson } from '../../src/util/schema.js';
import { mutate } from '../support/hostile.js';
import { seeded } from '../support/random.js';
import { Signer } from '../support/signer.js';

const provider = new Signer();
const facts = {
  id: 'a'.repeat(32),
  name: 'db',
  tags: ['store'],
  description: 'Holds orders',
  metadata: { url: 'tcp://10.0.0.5:5432' },
  reason: 'drained',
  since: 1,
};

function setUp() {
  const trust = new Trust(new Signer().key, Date.now);
  trust.setEntries([{ publicKey: provider.key, action: 'allow' }]);
  const registry = new Registry(trust, new Clock());
  const holding = registry.holding(provider.key);
  registry.setReachable(holding, true);
  let advertisedAt = Date.now();
  const tell = (body) => {
    const note = { kind: 'note', provider: provider.key, id: withheldNoteId(facts.id), ...withheldNote(facts), body };
    const signed = { ...note, advertisedAt: advertisedAt++, signature: 'f'.repeat(128) };
    return admit({ registry, verify: async (all) => all.map(() => true) }, [signed]);
  };
  return { registry, holding, tell };
}

test("a provider's word on a withheld service stands only while it is reachable and trusted", async () => {
  const { registry, holding, tell } = setUp();
  await tell(facts);
  expect(registry.withheld.named('DB')).toMatchObject([facts]);
  registry.setReachable(holding, false);
  expect(registry.withheld.named('db')).toEqual([]);
  registry.setReachable(holding, true);
  expect(await registry.withheld.find({ text: 'order' })).toHaveLength(1);
  registry.trust.setEntries([]);
  expect(await registry.withheld.find({})).toEqual([]);
});

test('no body of a note breaks a search, or is shown as a service', async () => {
  const { registry, tell } = setUp();
  const dice = seeded(1);
  const counts = new Set();
  for (let round = 0; round < 500; round++) {
    await tell(tryJson(mutate(dice, facts).toString()));
    counts.add((await registry.withheld.find({ tags: ['s*'], metadata: { url: null }, text: 'order' })).length);
    expect(registry.find({})).toEqual([]);
  }
  expect(counts).toEqual(new Set([0, 1]));
});
