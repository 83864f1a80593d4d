import { setImmediate as nextTurn } from 'node:timers/promises';
import { Registrations } from '../../src/node/services/registrations.js';
import { seeded } from '../support/random.js';

test("a node's own services are put in order over many turns, so that it keeps answering", async () => {
  const dice = seeded(1);
  const names = Array.from({ length: 40 }, () => dice.hex(8));
  let turn = 0;
  const comparedIn = new Set();
  const slowToCompare = (name) => ({
    valueOf() {
      comparedIn.add(turn);
      for (const end = performance.now() + 0.2; performance.now() < end;);
      return name;
    },
  });
  const registrations = new Registrations();
  for (const id of names) registrations.add({ id, service: { name: slowToCompare(id), tags: [], metadata: {} } });

  let found;
  void registrations.matching({}, { key: 'a'.repeat(64), addresses: [] }).then((result) => (found = result));
  for (; !found && turn < 10_000; turn++) await nextTurn();
  expect(found.map(({ id }) => id)).toEqual(names.toSorted());
  expect(comparedIn.size).toBeGreaterThan(1);
});
