import { Process, file, freePort, httpRequest, serve } from '../support/cli.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

test('HAProxy holds 100 backends by SRV', async () => {
  const node = await serve('--dns', '0');
  const addresses = Array.from({ length: 100 }, (_, index) => `127.0.1.${index + 1}:${8000 + index}`);
  await node.http('/v1/services', {
    method: 'POST',
    body: addresses.map((url) => ({ name: 'web', instance: url, url })),
  });
  const port = await freePort();
  const config = `
defaults
  mode http
  timeout connect 1s
  timeout client 5s
  timeout server 5s
resolvers leyline
  nameserver node ${node.status.dns}
  accepted_payload_size 8192
backend web
  server-template web 100 _web._tcp.service.leyline resolvers leyline resolve-prefer ipv4 resolve-opts allow-dup-ip
listen stats
  bind 127.0.0.1:${port}
  stats uri /
  stats show-legends
`;
  new Process(['haproxy', '-db', '-f', file('haproxy.cfg', config)]);
  await eventually(async () => {
    const stats = (await httpRequest({ host: '127.0.0.1', port, path: '/;csv' })).text();
    expect(stats.match(/127\.0\.1\.\d+:\d+/g)?.sort()).toEqual(addresses.sort());
  });
});

test('getent resolves an alias through dnsmasq, alone and among other instances', async () => {
  const host = await new Lan().host();
  const useDnsmasq = `mount --bind ${file('resolv.conf', 'nameserver 127.0.0.1\n')} /etc/resolv.conf && exec "$@"`;
  host.prefix = [...host.prefix, 'unshare', '--mount', 'sh', '-c', useDnsmasq, 'sh'];
  new Process([
    ...host.prefix,
    ...'dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --no-resolv --user=root'.split(' '),
    '--server=/leyline/127.0.0.1#8600',
    '--host-record=db.example.test,10.0.0.77',
  ]);
  const getent = async (name) => {
    const { stdout } = await new Process([...host.prefix, 'getent', 'ahostsv4', name]).done;
    return [...new Set(stdout.match(/^\S+/gm))].sort();
  };
  await eventually(async () => expect(await getent('db.example.test')).toEqual(['10.0.0.77']));
  await host.serve('--dns', '8600');
  await host.register('db', '--url', 'postgres://db.example.test:5432');
  expect(await getent('db.service.leyline')).toEqual(['10.0.0.77']);
  await host.register('db', '--instance', 'b', '--url', 'postgres://10.0.0.78:5432');
  await eventually(async () => expect(await getent('db.service.leyline')).toEqual(['10.0.0.77', '10.0.0.78']));
});
