import { inspect } from 'node:util';
import { startNode } from '../support/library.js';

const everythingOn = (object) => inspect(object, { showHidden: true, customInspect: false, depth: 2 });

test('a watch that has ended leaves nothing on a signal that outlives it', async () => {
  const node = await startNode();
  const { signal } = new AbortController();
  const watchOnce = async () => {
    const events = node.watchServices({}, { signal });
    expect((await events.next()).value.type).toBe('synced');
    await events.return();
  };
  await watchOnce();
  const before = everythingOn(signal);
  for (let count = 0; count < 20; count++) await watchOnce();
  expect(everythingOn(signal)).toBe(before);
});
