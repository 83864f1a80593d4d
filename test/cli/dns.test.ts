import { serve } from '../support/cli.js';
import { askDns } from '../support/dns.js';

async function zoneOf(services) {
  const node = await serve('--dns', '0');
  const post = (body) => node.http('/v1/services', { method: 'POST', body });
  expect((await post(services)).status).toBe(200);
  return { node, post, ask: (name, ...rest) => askDns(node, `${name}leyline`, ...rest) };
}

test('a DNS answer holds as many records as the client has room for, and starts at a different one each time', async () => {
  const { ask } = await zoneOf(
    Array.from({ length: 100 }, (_, index) => ({ name: 'web', instance: `i${index}`, url: `10.0.1.${index}:80` })),
  );
  const whole = await ask('_web._tcp.service.', 'SRV', 8192);
  expect([whole.flag_tc, new Set(whole.data.map(({ target }) => target)).size]).toEqual([false, 100]);
  const glue = whole.additionals.filter(({ type }) => type === 'A');
  expect(glue.map(({ name }) => name)).toEqual(whole.data.map(({ target }) => target));
  expect(glue.map(({ data }) => `${data.replaceAll('.', '-')}.addr.leyline`)).toEqual(glue.map(({ name }) => name));

  // The header and question take 37 bytes, and each compressed A record 16.
  const cut = await ask('web.service.');
  expect([cut.flag_tc, cut.answers.length, cut.size]).toEqual([true, 29, 37 + 29 * 16]);
  const some = await ask('web.service.', 'SRV', 1232);
  expect([some.flag_tc, some.answers.length > 25, some.size <= 1232]).toEqual([true, true, true]);
  const firsts = new Set();
  for (let count = 0; count < 20; count++) firsts.add((await ask('web.service.')).data[0]);
  expect(firsts.size).toBeGreaterThan(5);
});

test("DNS answers Consul's tag names, _udp, ANY and NS, and follows each change at once", async () => {
  const { node, post, ask } = await zoneOf([
    { name: 'db', instance: 'a', tags: ['Primary', 'env:prod', 'v1.2'], url: 'tcp://10.0.0.1:5432' },
    { name: 'db', instance: 'b', url: 'tcp://[fd00::2]:5432' },
    { name: 'primary.db', url: '10.6.6.6:1' },
    { name: 'replica.db', url: '10.6.6.6:1' },
    { name: 'with.dots', url: '10.0.0.4:1' },
    { name: 'sip', url: 'udp://10.0.0.3:5060' },
  ]);
  for (const name of ['primary.db.service.', 'env-prod.db.service.', 'v1.2.db.service.dc1.', '_db._primary.'])
    expect([name, (await ask(name)).data]).toEqual([name, ['10.0.0.1']]);
  expect((await ask('_db._primary.service.', 'SRV')).data).toMatchObject([{ target: '10-0-0-1.addr.leyline' }]);
  expect((await ask('_sip._udp.service.', 'SRV')).data).toMatchObject([{ port: 5060 }]);
  expect((await ask('with.dots.service.')).data).toEqual(['10.0.0.4']);
  expect((await ask('db.service.', 'ANY')).data.sort()).toEqual(['10.0.0.1', 'fd00::2']);
  for (const name of ['replica.db.service.', '_db._udp.service.']) expect((await ask(name)).rcode).toBe('NXDOMAIN');
  expect(await ask('_primary.service.')).toMatchObject({ rcode: 'NOERROR', answers: [] });
  expect(await ask('', 'NS')).toMatchObject({
    data: ['127-0-0-1.addr.leyline'],
    additionals: [{ name: '127-0-0-1.addr.leyline', data: '127.0.0.1' }],
  });
  expect(await ask('db.service.', 'A', 1232, 1)).toMatchObject({ answers: [], additionals: [{ extendedRcode: 1 }] });

  await post({ name: 'db', instance: 'b', tags: ['replica'], url: '10.0.0.2:5432' });
  expect((await ask('replica.db.service.')).data).toEqual(['10.0.0.2']);
  await node.json(['drain', 'db', '--instance', 'b']);
  expect((await ask('replica.db.service.')).rcode).toBe('NXDOMAIN');
});

test('a dotted name does not answer for a tag of a reserved name that has no instance', async () => {
  const { node, ask } = await zoneOf([{ name: 'primary.db', url: '10.6.6.6:1' }]);
  expect((await ask('primary.db.service.')).data).toEqual(['10.6.6.6']);
  await node.json(['trust', 'reserve', 'db', '--for', 'role:db']);
  expect((await ask('primary.db.service.')).rcode).toBe('NXDOMAIN');
  expect((await ask('primary-db.service.')).data).toEqual(['10.6.6.6']);
});

test('DNS gives the addresses behind a host name, alone or among other instances', async () => {
  const { ask } = await zoneOf([
    { name: 'alias', url: 'postgres://db.localhost:5432' },
    { name: 'mixed', instance: 'a', url: 'http://localhost:1' },
    { name: 'mixed', instance: 'b', url: 'http://10.0.0.1:1' },
  ]);
  expect((await ask('alias.service.')).answers).toMatchObject([
    { type: 'CNAME', name: 'alias.service.leyline', data: 'db.localhost' },
    { type: 'A', name: 'db.localhost', data: '127.0.0.1' },
  ]);
  expect((await ask('mixed.service.')).data.sort()).toEqual(['10.0.0.1', '127.0.0.1']);
});
