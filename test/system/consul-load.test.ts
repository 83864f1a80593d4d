import { connect } from 'node:net';
import { Home, httpRequest } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { askDns } from '../support/dns.js';
import { eventually } from '../support/wait.js';

const ROUTES = ['health/state/any', 'catalog/services', 'catalog/node/self', 'health/service/web'];

test('80 blocked Consul queries for all of 20,000 services, never read, leave a node on a 256 MiB heap answering', async () => {
  const node = Object.assign(new Home(), { env: { NODE_OPTIONS: '--max-old-space-size=256' } });
  await node.serve('--http', '0', '--dns', '0');
  const post = (body) => node.http('/v1/services', { method: 'POST', body });
  const address = { host: '127.0.0.1', port: Number(node.status.http.split(':')[1]) };
  const get = (path) => httpRequest({ ...address, path: `/v1/${path}` });
  await post(
    Array.from({ length: 20_000 }, (_, index) => ({
      name: 'web',
      instance: `i${index}`,
      tags: [`t${index}`],
      url: `10.0.0.1:${index + 1}`,
    })),
  );
  await post({ name: 'small', url: '10.0.0.2:1' });

  const index = (await get('catalog/nodes')).headers['x-consul-index'];
  let answered = 0;
  for (let count = 0; count < 80; count++) {
    const socket = connect(address).on('error', () => undefined);
    later(() => socket.destroy());
    socket.once('readable', () => answered++);
    const path = `/v1/${ROUTES[count % ROUTES.length]}?index=${index}`;
    await new Promise((resolve) => socket.write(`GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`, resolve));
  }
  await post({ name: 'web', instance: 'new' });
  let slowest = 0;
  await eventually(async () => {
    const began = performance.now();
    expect((await get('health/service/small')).json()).toHaveLength(1);
    expect((await askDns(node, 'small.service.leyline')).data).toEqual(['10.0.0.2']);
    slowest = Math.max(slowest, performance.now() - began);
    return answered === 80;
  }, 100_000);
  process.stderr.write(`slowest small lookup under load: ${Math.round(slowest)} ms\n`);
}, 150_000);
