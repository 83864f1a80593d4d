import { freePort, pair, serve } from '../support/cli.js';
import { sees } from '../support/fleet.js';
import { startOldPeer } from '../support/old-peer.js';

const offering = ({ key }) => ({ kind: 'routes', routes: [[key, 2]] });

test('a stranger that claims to be nearer to a provider, nags and never answers keeps no change away', async () => {
  // Each announces a dead address, so they stay a chain.
  const chain = [];
  while (chain.length < 4) {
    const peer = chain.length > 0 ? ['--peer', chain.at(-1).listen] : [];
    chain.push(await serve('--announce', `127.0.0.1:${await freePort()}`, ...peer));
  }
  const allowAll = (node) =>
    node.json(['trust', 'allow', ...chain.filter((each) => each !== node).map(({ key }) => key)]);
  await Promise.all(chain.map(allowAll));
  const [provider, , , consumer] = chain;
  await provider.register('old');
  await sees(consumer, ['old']);

  const stranger = await startOldPeer();
  const address = `/ip4/${consumer.listen.replace(':', '/tcp/')}`;
  await stranger.ask('nag', address, [offering(provider), { kind: 'have', have: [[provider.key, []]] }]);
  await provider.json(['unregister', 'old']);
  await provider.register('new');
  await sees(consumer, ['new']);
});

test('a stranger that offers a route to a crashed provider does not keep it shown', async () => {
  const { provider, consumer } = await pair();
  await provider.register('api');
  await sees(consumer, ['api']);
  const stranger = await startOldPeer();
  await stranger.ask('nag', consumer.address, [offering(provider)]);
  await provider.node.kill();
  await sees(consumer, []);
});
