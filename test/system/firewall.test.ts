// A firewall that rejects looks like peers that have stopped.
import { sees } from '../support/fleet.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

const removals = ({ lines }) => lines.filter(({ type }) => type === 'removed').map(({ service }) => service.name);
const statusOf = async (node, name) => (await node.http(`/v1/services?name=${name}`)).status;
const stateOf = async (node) => (await node.http('/v1/health')).json().state;

/** A consumer, and a provider for each name. */
async function fleetOf(...names) {
  const lan = new Lan();
  const hosts = [];
  while (hosts.length <= names.length) hosts.push(await lan.host());
  const [consumer, ...providers] = await Promise.all(hosts.map((host) => host.serve()));
  for (const node of providers) await node.join(consumer);
  await Promise.all(providers.map((node, index) => node.register(names[index])));
  await sees(consumer, names);
  return { consumer, providers, lan };
}

function reject(host, how) {
  host.sh('nft add chain inet faults output "{ type filter hook output priority 0; }"');
  for (const chain of ['input', 'output'])
    for (const end of ['sport', 'dport'])
      host.sh(`nft add rule inet faults ${chain} 'tcp ${end} 9876 tcp flags != rst tcp flags != rst|ack ${how}'`);
}

test.each(['reject', 'reject with tcp reset'])(
  'behind "%s" a node never says none, running or restarted',
  async (how) => {
    const { consumer } = await fleetOf('api', 'db');
    reject(consumer, how);
    const answers = new Set();
    await eventually(async () => {
      const response = await consumer.http('/v1/services?name=api');
      answers.add(response.status === 200 && response.json().length);
      return (await consumer.json(['peers'])).every(({ lastError }) => lastError?.startsWith('refused'));
    }, 20_000);
    expect(answers).not.toContain(0);
    await eventually(async () => expect(await stateOf(consumer)).toBe('cut-off'));
    expect(await statusOf(consumer, 'other')).toBe(503);

    await consumer.stop();
    await consumer.serve();
    expect(await consumer.fails(['discover', '--name', 'api'])).toMatchObject({ exit: 4, code: 'not-current' });
    consumer.sh('nft flush table inet faults');
    await eventually(async () => expect(await stateOf(consumer)).toBe('current'));
    expect(await consumer.names()).toEqual(['api', 'db']);
  },
);

test('a provider on another host is known to be gone when it is killed, and after a restart if it was stopped', async () => {
  const {
    consumer,
    providers: [provider],
  } = await fleetOf('api');
  const watcher = await consumer.watch();
  await provider.node.kill();
  await watcher.sees('removed', 'api');
  expect(await consumer.names()).toEqual([]);

  await provider.serve();
  await sees(consumer, ['api']);
  await provider.stop();
  await consumer.stop();
  await consumer.serve();
  expect([await consumer.names(), await stateOf(consumer)]).toEqual([[], 'current']);
});

test('a node that starts after its provider has died for good is in doubt until that is forgotten', async () => {
  const { consumer, providers } = await fleetOf('api');
  await consumer.stop();
  await providers[0].node.kill();
  await consumer.serve();
  expect(await stateOf(consumer)).toBe('starting');
  await consumer.json(['peers', '--forget', providers[0].key]);
  await eventually(async () => expect(await statusOf(consumer, 'api')).toBe(200));
});

test('a hub that is back from a crash gives a provider that it cannot dial a moment to dial in', async () => {
  const {
    consumer: hub,
    providers: [api, db],
  } = await fleetOf('api', 'db');
  reject(api, 'reject with tcp reset');
  await sees(db, ['db']);
  await hub.node.kill();
  await hub.serve();
  await eventually(async () => expect((await hub.http('/v1/services?name=db')).json()).toHaveLength(1));
  expect(await statusOf(hub, 'api')).toBe(503);
  await eventually(async () => expect(await statusOf(hub, 'api')).toBe(200));
});

test('a watch hears that the only provider fell silent, and a lookup cannot tell', async () => {
  const {
    consumer,
    providers: [provider],
  } = await fleetOf('api');
  const watcher = await consumer.watch();
  provider.drop('tcp flags != rst');
  consumer.drop(`ip saddr ${provider.ip}`);
  await eventually(() => expect(removals(watcher)).toEqual(['api']));
  expect([await statusOf(consumer, 'api'), await statusOf(consumer, 'other')]).toEqual([503, 503]);
});

test('a job with a pass cannot tell either, when the member that it asks has lost the only provider', async () => {
  const {
    consumer,
    providers: [provider],
    lan,
  } = await fleetOf('api');
  const job = await lan.host();
  job.env = { LEYLINE_PASS: (await consumer.json(['pass', '--name', 'ci'])).pass };
  reject(provider, 'reject with tcp reset');
  await eventually(async () => expect(await statusOf(consumer, 'api')).toBe(503));
  expect(await job.fails(['discover', '--name', 'api'])).toMatchObject({ exit: 4, code: 'not-current' });

  provider.sh('nft flush table inet faults');
  await eventually(async () => expect(await job.names()).toEqual(['api']));
  expect(await job.json(['discover', '--name', 'other'])).toEqual([]);
});
