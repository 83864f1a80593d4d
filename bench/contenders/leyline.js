import { EventEmitter, on, once } from 'node:events';
import { Agent, request } from 'node:http';
import { createInterface } from 'node:readline';
import { BIN } from '../../test/support/cli.js';
import { preparedHomes } from '../../test/support/prepared-homes.js';
import { eventually } from '../../test/support/wait.js';

const agent = new Agent({ keepAlive: true });

function succeeded(response) {
  if (response.status !== 200) throw new Error(response.text());
  return response;
}

export async function post(home, body) {
  const lines = Array.isArray(body) && {
    headers: { 'content-type': 'application/x-ndjson' },
    body: body.map((each) => JSON.stringify(each)).join('\n'),
  };
  return succeeded(await home.http('/v1/services', { method: 'POST', body, ...lines, agent }));
}

export const get = (home, path) => home.http(path, { agent }).then(succeeded);

export const holding = (home, count) =>
  eventually(async () => (await get(home, '/v1/status')).json().services.remote === count, 300_000, 10);

/** Emits `added` and `removed` with each service's name, from the moment it resolves. */
export async function changesAt(home, query = '') {
  const [response] = await once(
    request({ socketPath: home.status.socket, path: `/v1/watch?${query}` }).end(),
    'response',
  );
  if (response.statusCode !== 200) throw new Error(`a watch was refused with ${response.statusCode}`);
  const changes = Object.assign(new EventEmitter(), { close: () => response.destroy() });
  const lines = createInterface(response).on('error', () => undefined);
  lines.on('line', (line) => {
    const { type, service } = JSON.parse(line);
    changes.emit(type, service?.name);
  });
  await once(changes, 'synced');
  return changes;
}

export const leyline = {
  title: 'leyline',
  version: () => `leyline on Node ${process.version}`,

  async prepare(size, { dns } = {}) {
    const homes = await preparedHomes(size);
    await homes[1].register('first');
    const watches = [];
    const startNode = (index) =>
      homes[index].serve(
        '--http',
        '0',
        ...(dns ? ['--dns', '0'] : []),
        ...(index > 0 ? ['--peer', homes[0].listen] : []),
      );
    return {
      pid: (index) => homes[index].node.child.pid,
      process: (index) => homes[index].node,
      startNode,
      firstLookup: () =>
        eventually(async () => (await get(homes[2], '/v1/services?name=first')).json().length === 1, 60_000, 5),
      formed: () =>
        Promise.all(
          homes.map((home) => eventually(async () => (await get(home, '/v1/status')).json().peers === size - 1)),
        ),
      register: (index, name) => post(homes[index], { name }),

      /** Resolves, once it is watching, to a promise for the change. */
      async expect(index, type, name) {
        watches[index] ??= await changesAt(homes[index]);
        const events = on(watches[index], type);
        return {
          seen: (async () => {
            for await (const [each] of events) if (each === name) return;
          })(),
        };
      },

      async instances(instances) {
        const services = instances.map(({ name, id, host, port }) => ({
          name,
          instance: id,
          url: `tcp://${host}:${port}`,
        }));
        await Promise.all([post(homes[1], services), holding(homes[2], services.length + 1)]);
        const [host, port] = homes[2].status.dns.split(':');
        return {
          dns: { host, port },
          zone: 'leyline',
          health: { origin: `http://${homes[2].status.http}`, path: (name) => `/v1/health/service/${name}?passing` },
        };
      },

      bulk: {
        async agent(services) {
          for (const watch of watches.splice(0)) watch?.close();
          const before = (await get(homes[2], '/v1/status')).json().services.remote;
          await Promise.all([post(homes[1], services), holding(homes[2], before + services.length)]);
        },
      },
      lookups: async (services) => {
        const origin = `http://${homes[2].status.http}`;
        const names = services.map(({ name }) => `/v1/services?name=${name}&exact=true`);
        // A limit that is never reached makes each query different from the last few thousand.
        const tags = services.map(({ tags }, index) => `/v1/services?tag=${tags[0]}&limit=${10_000 + index}`);
        return {
          memoryOf: 2,
          name: [origin, names],
          nameCached: [origin, names.slice(0, 100)],
          tag: async () => [origin, tags],
          tagCached: [origin, tags.slice(0, 10)],
          command: [process.execPath, BIN, '--home', homes[2].path, 'resolve', services[0].name],
        };
      },
    };
  },
};
