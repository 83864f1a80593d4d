import { setImmediate as nextTurn } from 'node:timers/promises';
import { Lane } from '../../src/util/lane.js';
import { inSlices } from '../../src/util/slices.js';

test('a job that is given up while it waits leaves at once, and the next one takes its turn', async () => {
  const lane = new Lane(1);
  const ran = [];
  const job = (name) => async () => ran.push(name);
  let finish;
  const first = lane.run(() => new Promise((resolve) => (finish = resolve)));
  const client = new AbortController();
  const [abandoned, last] = [lane.run(job('abandoned'), client.signal), lane.run(job('last'))];
  client.abort(new Error('hung up'));
  await expect(abandoned).rejects.toThrow('hung up');
  expect(ran).toEqual([]);
  finish();
  await Promise.all([first, last]);
  await lane.run(job('later'));
  expect(ran).toEqual(['last', 'later']);
});

test('sliced jobs share one slice of a turn, and take turns', async () => {
  let turn = 0;
  let isOver = false;
  const counting = (async () => {
    for (; !isOver; turn++) await nextTurn();
  })();
  const slowVisits = [];
  const job = (name) =>
    inSlices([0, 0, 0, 0], (_, index) => {
      // Every job may do its first two items at once. Each later one outlasts a slice.
      if (index < 2) return;
      for (const end = performance.now() + 8; performance.now() < end;);
      slowVisits.push({ name, turn });
    });
  await Promise.all(['a', 'b', 'c'].map(job));
  isOver = true;
  await counting;
  expect(slowVisits.map(({ name }) => name).join('')).toMatch(/b.*c.*b.*c/);
  expect(new Set(slowVisits.map((visit) => visit.turn)).size).toBe(6);
});
