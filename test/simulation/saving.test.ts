import { wired } from './topologies.js';

/** A provider whose writes end when the test says, and a peer of it. */
async function withSlowDisk() {
  const world = await wired(2, [[1, 0]]);
  const [provider, peer] = world.nodes;
  const commit = provider.disk.commit.bind(provider.disk);
  /** Gives what the peer shows during the write, and then the outcome and what both show. */
  async function register(content, { fails, id }) {
    const write = Promise.withResolvers();
    provider.disk.commit = (changes) => write.promise.then(() => commit(changes));
    let outcome = 'waiting';
    const registering = provider.register(content, id).then(
      () => (outcome = 'saved'),
      ({ message }) => (outcome = message),
    );
    await new Promise(setImmediate);
    await world.run(100);
    const during = [outcome, peer.view().length];
    if (fails) write.reject(new Error('disk full'));
    else write.resolve();
    await registering;
    await world.run(100);
    return { during, after: [outcome, peer.view().length, provider.view().length, provider.registrar.byId.size] };
  }
  return { provider, peer, register };
}

test('peers have a new service while it is being saved, and registering ends only once it is', async () => {
  const { register } = await withSlowDisk();
  expect(await register({ name: 'api' }, {})).toEqual({ during: ['waiting', 1], after: ['saved', 1, 1, 1] });
});

test('a failed write leaves nothing advertised, and retries advertise nothing until one succeeds', async () => {
  const { register } = await withSlowDisk();
  const failed = ['disk full', 0, 0, 0];
  expect((await register({ name: 'api' }, { fails: true })).after).toEqual(failed);
  expect(await register({ name: 'api' }, { fails: true })).toEqual({ during: ['waiting', 0], after: failed });
  expect((await register({ name: 'api' }, {})).after).toEqual(['saved', 1, 1, 1]);
});

test('a change to a service that cannot be saved is never advertised', async () => {
  const { provider, peer, register } = await withSlowDisk();
  const id = await provider.register({ name: 'api', description: 'old' });
  await register({ description: 'new' }, { fails: true, id });
  expect(peer.view()).toEqual([`0/${id}/api/old`]);
});
