import { execFileSync } from 'node:child_process';
import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Process, httpRequest } from '../../test/support/cli.js';
import { temporaryDirectory } from '../../test/support/dispose.js';
import { eventually } from '../../test/support/wait.js';

const agent = new Agent({ keepAlive: true });
const hostOf = (index) => `127.0.0.${index + 1}`;
const OPERATIONS_PER_TRANSACTION = 64;

/** Raft at its fastest setting, and gossip as in Serf's profile for one host. */
const TUNING = [
  'performance { raft_multiplier = 1 }',
  'gossip_lan { gossip_interval = "100ms" probe_timeout = "200ms" suspicion_mult = 3 retransmit_mult = 2 }',
];

async function api(index, path, body) {
  const response = await httpRequest({
    host: hostOf(index),
    port: 8500,
    path,
    method: body ? 'PUT' : 'GET',
    body,
    agent,
  });
  if (response.status !== 200) throw new Error(`${path}: ${response.text()}`);
  return response;
}

async function inParallel(items, work) {
  const queue = items.values();
  await Promise.all(
    Array.from({ length: 16 }, async () => {
      for (const item of queue) await work(item);
    }),
  );
}

/** Straight into the catalog, under a node that no agent runs: much faster, but nothing then watches its health. */
async function loadCatalog(node, services) {
  await api(0, '/v1/catalog/register', { Node: node, Address: '127.0.9.9' });
  const operations = services.map(({ id, name, tags, metadata }) => ({
    Service: { Verb: 'set', Node: node, Service: { ID: id ?? name, Service: name, Tags: tags, Meta: metadata } },
  }));
  const transactions = Array.from({ length: Math.ceil(operations.length / OPERATIONS_PER_TRANSACTION) }, () =>
    operations.splice(0, OPERATIONS_PER_TRANSACTION),
  );
  await inParallel(transactions, (transaction) => api(0, '/v1/txn', transaction));
}

const listed = (node, count) =>
  eventually(
    async () => Object.keys((await api(2, `/v1/catalog/node/${node}`)).json().Services).length >= count,
    300_000,
    100,
  );

export const consul = {
  title: 'Consul',
  program: 'consul',
  version: () =>
    execFileSync('consul', ['version'], { encoding: 'utf8', env: { ...process.env, CHECKPOINT_DISABLE: '1' } }).split(
      '\n',
    )[0],

  async prepare(size) {
    const processes = [];
    const directories = Array.from({ length: size }, temporaryDirectory);
    return {
      pid: (index) => processes[index].child.pid,
      process: (index) => processes[index],

      async startNode(index) {
        const settings = [
          'disable_update_check = true',
          'log_level = "err"',
          'retry_interval = "50ms"',
          'dns_config { use_cache = true }',
          ...TUNING,
          ...(index === 1 ? ['service { name = "first" }'] : []),
        ];
        const role = index === 0 ? ['-server', '-bootstrap-expect', '1'] : ['-retry-join', hostOf(0)];
        const place = [
          '-node',
          `node-${index}`,
          '-bind',
          hostOf(index),
          '-client',
          hostOf(index),
          '-data-dir',
          directories[index],
        ];
        processes[index] = new Process(
          ['consul', 'agent', ...role, ...place, ...settings.flatMap((each) => ['-hcl', each])],
          { env: { CHECKPOINT_DISABLE: '1' } },
        );
        await eventually(() => api(index, '/v1/agent/self'), 60_000, 10);
      },
      firstLookup: () =>
        eventually(async () => (await api(2, '/v1/catalog/service/first')).json().length === 1, 60_000, 5),
      async formed() {
        await eventually(async () => (await api(0, '/v1/health/state/passing')).json().length === size, 60_000);
        // An agent passes changes on at once only after its first full sync.
        for (let index = 0; index < size; index++) {
          await api(index, '/v1/agent/service/register', { Name: 'ready' });
          await eventually(
            async () => (await api(0, '/v1/catalog/service/ready')).json().some(({ Node }) => Node === `node-${index}`),
            120_000,
          );
        }
      },
      register: (index, name) => api(index, '/v1/agent/service/register', { Name: name }),

      async expect(index, type, name) {
        const ask = (after = 0) => api(index, `/v1/health/service/${name}?passing&stale&wait=60s&index=${after}`);
        let response = await ask();
        const seen = (async () => {
          while (response.json().length > 0 !== (type === 'added'))
            response = await ask(response.headers['x-consul-index']);
        })();
        // Time for the blocking query to be in place.
        await sleep(10);
        return { seen };
      },

      async instances(instances) {
        await inParallel(instances, ({ name, id, host, port }) =>
          api(1, '/v1/agent/service/register', { Name: name, ID: id, Address: host, Port: port }),
        );
        await listed('node-1', instances.length);
        return {
          dns: { host: hostOf(2), port: 8600 },
          zone: 'consul',
          health: { origin: `http://${hostOf(2)}:8500`, path: (name) => `/v1/health/service/${name}?passing&cached` },
        };
      },

      bulk: {
        async agent(services) {
          await inParallel(services, ({ name, tags, metadata }) =>
            api(1, '/v1/agent/service/register', { Name: name, Tags: tags, Meta: metadata }),
          );
          await listed('node-1', services.length);
        },
        async catalog(services) {
          await loadCatalog('outside', services);
          await listed('outside', services.length);
        },
      },
      lookups: async (services) => {
        const [server, client] = [0, 2].map((index) => `http://${hostOf(index)}:8500`);
        const names = services.map(({ name }) => `/v1/catalog/service/${name}`);
        const tags = [...new Set(services.map(({ tags }) => `/v1/catalog/service/one?tag=${tags[0]}`))];
        // Its cache keeps a blocking query open for each entry, so it is given a few hot ones, its best case.
        const hot = (paths, count) =>
          paths.slice(0, count).map((path) => `${path}${path.includes('?') ? '&' : '?'}cached`);
        return {
          memoryOf: 0,
          copiesForTags: true,
          name: [server, names.map((path) => `${path}?stale`)],
          nameCached: [client, hot(names, 100)],
          // It cannot search by tag across names, so it gets the same services again under one name.
          async tag() {
            await loadCatalog(
              'one-name',
              services.map((each) => ({ ...each, id: each.name, name: 'one' })),
            );
            return [server, tags.map((path) => `${path}&stale`)];
          },
          tagCached: [client, hot(tags, 10)],
          command: ['consul', 'catalog', 'nodes', `-http-addr=${hostOf(2)}:8500`, `-service=${services[0].name}`],
        };
      },
    };
  },
};
