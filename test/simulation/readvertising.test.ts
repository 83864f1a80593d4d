// A provider that signs all its services again takes time over it. None of them is gone meanwhile.
import { Identity } from '../../src/model/keys.js';
import { RESTART_KEEP } from '../../src/model/limits.js';
import { credentialId, succeed } from '../../src/trust/credentials.js';
import { answerAt, chain, removalsAt, tell, wired } from './topologies.js';

const service = (name, ttl = 300_000) => ({ name, ttl, tags: [], metadata: {}, description: '' });
const idOf = (index) => index.toString(16).padStart(32, '0');
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** A provider at the end of a line of three. Its services are not saved, so each is signed only when a test says. */
async function providing(services) {
  const world = await wired(3, chain(3));
  const [provider, ...consumers] = world.nodes;
  provider.peers = [consumers[0]];
  const sign = (...indexes) => indexes.forEach((each) => provider.replica.publisher.offer(idOf(each), services[each]));
  sign(...services.keys());
  tell(provider);
  await world.run(2000);

  async function restart({ rotates, away = 0 }) {
    tell(provider, { backBy: provider.registry.clock.now() + RESTART_KEEP });
    await world.run(200);
    provider.crash();
    await world.run(away);
    if (rotates) {
      const identity = Identity.generate();
      const succession = succeed(provider.identity, identity);
      provider.disk.note(['credentials', credentialId(succession), succession]);
      Object.assign(provider, { identity, key: identity.publicKey });
    }
    await provider.start({ resuming: true });
    tell(provider, { resuming: true });
  }

  /** What consumers say of one service during a time. */
  async function answers(query, duration, step = 50) {
    const said = new Set();
    await world.runUntil(() => consumers.forEach((node) => said.add(answerAt(node, query))), duration, step);
    return [...said];
  }
  return { world, provider, consumers, sign, restart, answers };
}

describe.each([
  ['a restart', false],
  ['a rotation', true],
])('through %s that takes minutes', (_, rotates) => {
  test('a service stays shown until it is signed again', async () => {
    const { provider, sign, restart, answers } = await providing([service('api')]);
    await restart({ rotates });
    expect(await answers({ name: 'api' }, 100_000)).toEqual(['shown']);
    sign(0);
    tell(provider);
    expect(await answers({ name: 'api' }, 40_000)).toEqual(['shown']);
  });

  test.each([0, 10_000])('one that expires, with its node away for %d ms, is in doubt', async (away) => {
    const { provider, sign, restart, answers } = await providing([service('api', 8000)]);
    await restart({ rotates, away });
    expect(await answers({ name: 'api' }, 100_000)).not.toContain('none');
    expect(await answers({ name: 'other' }, 100)).toEqual(['none']);
    sign(0);
    await answers({}, 100);
    provider.replica.publisher.withdraw(idOf(0), 8000, 'unregistered');
    expect(await answers({ name: 'api' }, 100)).toEqual(['shown', 'none']);
  });

  test('the last of very many that expired is in doubt after the others have come', async () => {
    const services = times(1010, (index) => service(`s${index}`, 8000));
    const { world, consumers, sign, restart, answers } = await providing(services);
    const removals = removalsAt(consumers[1]);
    await restart({ rotates });
    await world.run(9000);
    const [name] = removals.at(-1).split(' ');
    sign(...services.keys().filter((index) => services[index].name !== name));
    expect(await answers({ name }, 3000)).toEqual(['late-renewal']);
  });

  test('a service stays shown where its renewal comes ahead of the route', async () => {
    const { world, provider, consumers, sign, restart, answers } = await providing([service('api')]);
    await restart({ rotates, away: 3000 });
    const [lateUntil, late] = [world.time + 700, []];
    consumers[0].tamper = (bytes) => {
      if (world.time >= lateUntil) return [...late.splice(0), bytes];
      return JSON.parse(bytes).kind === 'routes' && late.push(bytes) ? [] : [bytes];
    };
    sign(0);
    tell(provider);
    expect(await answers({ name: 'api' }, 5000, 5)).toEqual(['shown']);
  });

  test('nodes that start meanwhile are in doubt until it has finished', async () => {
    const { world, provider, consumers, restart, answers } = await providing([service('api')]);
    for (const node of consumers) node.crash();
    await restart({ rotates });
    for (const node of consumers) await node.start();
    await world.run(3000);
    expect(await answers({ name: 'api' }, 10_000)).toEqual(['readvertising']);
    tell(provider);
    await world.run(100);
    expect(await answers({ name: 'api' }, 100)).toEqual(['none']);
  });
});

describe("an old key's services", () => {
  test("stay shown while the new key's keep coming, and go 30 seconds after the last", async () => {
    const { world, provider, consumers, sign, restart, answers } = await providing(times(4, (n) => service(`s${n}`)));
    await restart({ rotates: true });
    tell(provider);
    const removals = removalsAt(consumers[1]);
    for (const index of [0, 1, 2]) {
      await world.run(20_000);
      sign(index);
    }
    expect(await answers({ name: 's3' }, 29_000)).toEqual(['shown']);
    expect(await answers({ name: 's3' }, 2000)).toEqual(['shown', 'none']);
    expect(removals).toEqual(times(4, (n) => `s${n} rotated`));
  });

  test.each([2000, 40_000])('go if the new key crashes after %d ms, before it has finished', async (after) => {
    const { world, provider, consumers, restart, answers } = await providing([service('api')]);
    await restart({ rotates: true });
    await world.run(after);
    const removals = removalsAt(consumers[1]);
    provider.crash();
    await world.run(3000);
    expect([await answers({ name: 'api' }, 100), removals]).toEqual([['none'], ['api rotated']]);
  });

  test("are held to the new key's scope", async () => {
    const { world, provider, consumers, restart } = await providing([service('api')]);
    await restart({ rotates: true });
    await world.run(2000);
    const [first, ...others] = world.everyone;
    const removals = removalsAt(consumers[1]);
    consumers[1].registry.trust.setEntries([{ ...first, tags: ['db'] }, ...others]);
    expect([provider.key === first.publicKey, removals]).toEqual([false, ['api rotated']]);
  });

  test('leave a lookup by the new key in doubt', async () => {
    const { world, provider, restart, answers } = await providing([service('api')]);
    await restart({ rotates: true });
    await world.run(2000);
    expect(await answers({ name: 'api', provider: provider.key }, 100)).toEqual(['readvertising']);
  });
});

describe('a provider that voids all that it has signed', () => {
  test('leaves each service in doubt until it has come again, on its own node too', async () => {
    const { provider, consumers, answers } = await providing(times(1500, (index) => service(`s${index}`)));
    consumers.push(provider);
    provider.replica.publisher.supersede(provider.registry.clock.now());
    const names = ['s0', 's700', 's1499'];
    const said = new Set();
    const look = () => consumers.forEach((node) => names.forEach((name) => said.add(answerAt(node, { name }))));
    for (const { registry } of consumers) registry.on('stored', (_, { print }) => print % 20 === 0 && look());
    look();
    await answers({}, 2000, 1000);
    expect([...said].sort()).toEqual(['readvertising', 'shown']);
    expect(await answers({ name: 'other' }, 100)).toEqual(['none']);
  });

  test('is soon known not to offer what does not come again', async () => {
    const { provider, answers } = await providing([service('api')]);
    provider.replica.publisher.suspend(0);
    provider.replica.publisher.start([provider.address]);
    expect(await answers({ name: 'api' }, 5000)).toEqual(['shown', 'readvertising', 'none']);
  });
});
