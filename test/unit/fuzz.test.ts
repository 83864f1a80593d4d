// Generated and mutated inputs to what a node listens for.
import { Agent } from 'node:http';
import { connect } from 'node:net';
import packet from 'dns-packet';
import { readQuery, writeReply } from '../../src/dns/message.js';
import { resolve } from '../../src/dns/zone.js';
import { endpointOf } from '../../src/util/address.js';
import { signing } from '../support/credentials.js';
import { World } from '../simulation/world.js';
import { Process } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { INPUTS, REPORTS_POLLUTION, expectUnpolluted, fuzz, serve } from '../support/fuzz.js';
import { mutate, mutateBytes } from '../support/hostile.js';
import { startOldPeer } from '../support/old-peer.js';
import { Signer, canonical } from '../support/signer.js';

test('a polluted prototype in another process would be noticed', async () => {
  const polluter = new Process([process.execPath, '-e', '({}).__proto__.polluted = true'], { env: REPORTS_POLLUTION });
  expect((await polluter.done).stderr).toBe('added to prototypes: [polluted]\n');
});

fuzz('sync frames close the link or are handled, and admit nothing unsigned', async (dice) => {
  const world = new World(1, 2);
  const [node, peer] = world.nodes;
  await node.start();
  await node.register({ name: 'own' });
  const signer = new Signer(peer.identity.revealPrivateKey());
  const now = node.registry.clock.now();
  const { key } = signer;
  const signed = new Set();
  const fresh = (record) => (signed.add(canonical(record)), record);
  const hello = { kind: 'hello', run: dice.hex(32), running: true, time: now, credentials: 0 };
  const frames = [
    () => hello,
    () => ({ ...hello, addresses: ['/ip4/127.0.0.1/tcp/1'], referable: true }),
    () => ({ kind: 'full', referral: { peers: [{ key, addresses: ['/ip4/127.0.0.1/tcp/1'] }], providers: 2 } }),
    () => ({
      kind: 'credentials',
      credentials: [],
      extended: [signing(peer.identity).reader({ publicKey: node.key })],
      more: true,
    }),
    () => ({
      kind: 'records',
      records: [],
      more: 1,
      notes: [
        fresh(
          signer.sign({
            kind: 'note',
            provider: key,
            id: dice.hex(32),
            advertisedAt: now,
            ttl: 9000,
            topic: 'node',
            body: { software: '1', since: now },
          }),
        ),
      ],
    }),
    () => ({ kind: 'ping', time: now, links: 1, relaxed: true }),
    () => ({ kind: 'watch', neighbours: [node.key], suspects: [key] }),
    () => ({
      kind: 'routes',
      routes: [
        [key, 1],
        [node.key, 2],
      ],
    }),
    () => ({ kind: 'follow', follow: [[node.key, true]] }),
    () => ({ kind: 'digest', salt: 1, sums: [[node.key, [1, 2]]] }),
    () => ({ kind: 'done', done: [key], refine: [key] }),
    () => ({ kind: 'have', have: [[key, [['presence', now]]]] }),
    () => ({ kind: 'vacant' }),
    () => {
      const times = { stamp: dice.below(1e6), lasts: 3500, since: now, latest: now };
      const claim = { kind: 'claim', provider: key, run: hello.run, heard: [[hello.run, 1]], multiaddrs: [], ...times };
      return { kind: 'claim', claim: signer.sign(claim) };
    },
    () => ({ kind: 'ack', refusal: 'untrusted' }),
    () => ({ kind: 'credentials', credentials: [signing(peer.identity).revocation({ publicKey: node.key })] }),
    () => ({
      kind: 'records',
      records: [fresh(signer.descriptor('x', { advertisedAt: now, tags: ['t'], metadata: { k: 'v' } }))],
    }),
    () => ({
      kind: 'records',
      records: [
        fresh(
          signer.sign({
            kind: 'withdrawal',
            provider: key,
            id: dice.hex(32),
            at: now,
            until: now + 9,
            reason: 'drained',
          }),
        ),
      ],
    }),
    () => ({
      kind: 'records',
      records: [
        fresh(
          signer.sign({
            kind: 'presence',
            provider: key,
            version: now + signed.size,
            floor: 0,
            running: true,
            run: hello.run,
            private: false,
            multiaddrs: [],
          }),
        ),
      ],
    }),
  ];
  let [stored, closed, link] = [0, 0];
  node.registry.on('stored', (_, { bytes }) => (signed.has(canonical(JSON.parse(bytes))) ? stored++ : (stored = NaN)));
  for (let count = 0; count < INPUTS; count++) {
    if (!link) {
      link = node.replica.connect({ key, outbound: false, wake() {}, close() {} });
      await node.replica.receive(link, Buffer.from(JSON.stringify(hello)));
    }
    await node.replica.receive(link, mutate(dice, dice.pick(frames)())).catch((error) => {
      if (!/^(sent|acknowledged) /.test(error.message)) throw error;
      node.replica.disconnect(link);
      node.replica.dialFailed(key, 'no-address');
      [link, closed] = [undefined, closed + 1];
    });
    while (link?.outbox.next());
  }
  expect(Math.min(stored, closed)).toBeGreaterThan(0);
});

fuzz('discovery and fleet frames leave a real node running, with nothing unsigned', async (dice) => {
  const [peer, node] = await Promise.all([startOldPeer(), serve()]);
  await node.allow(peer);
  const signed = new Set();
  const advertisement = () => {
    const descriptor = peer.signer.descriptor('x', { tags: ['t'], metadata: { k: 'v' }, ttl: 3_600_000 });
    signed.add(canonical(descriptor));
    return { kind: 'advertisement', descriptor, timestamp: 1 };
  };
  const query = () => ({
    kind: 'query',
    requestId: 'r',
    query: { tags: ['u*'], name: 'y', limit: 1, metadata: { k: 'v' } },
  });
  const framed = (bytes) =>
    Buffer.concat([Buffer.from([bytes.length | 0x80, (bytes.length >> 7) | 0x80, bytes.length >> 14]), bytes]);
  for (let count = 0; count < INPUTS; count += 100) {
    const frames = Array.from({ length: 100 }, () => framed(mutate(dice, dice.pick([advertisement, query])())));
    expect(await peer.ask('exchange', node.address, Buffer.concat(frames).toString('hex'))).not.toContainEqual({
      kind: 'reset',
    });
    await peer.ask('exchange', node.address, mutateBytes(dice, frames[0].subarray(0, 4)).toString('hex'));
    const introduction = { kind: 'introduce', credentials: [], join: { secret: dice.hex(32), name: 'n' } };
    await peer.ask(
      'exchange',
      node.address,
      framed(mutate(dice, introduction)).toString('hex'),
      '/leyline/fleet/1.0.0',
    );
  }
  expect(await peer.ask('exchange', node.address, 'ffffffff0f')).toEqual([{ kind: 'reset' }]);
  const held = await node.json(['discover']);
  expect(held.length).toBeGreaterThan(0);
  expect(held.filter((descriptor) => !signed.has(canonical(descriptor)))).toEqual([]);
  expect(await node.json(['trust', 'members'])).toEqual([]);
  await expectUnpolluted(node);
});

fuzz('HTTP requests get an answer that is never a server error', async (dice) => {
  const node = await serve();
  const agent = new Agent({ keepAlive: true });
  later(() => agent.destroy());
  const service = { name: 'x', tags: ['t'], ttl: '1h', metadata: { k: 'v' }, instance: 'i' };
  const inUrl = (text) =>
    mutateBytes(dice, Buffer.from(text))
      .toString('latin1')
      .replace(/[^!-~]/g, escape);
  const search = () => inUrl('tag=a,b*&name=x&limit=3&meta=k%3Dv&all-tags=1&provider=self&exact&text=some+words');
  const consulRoutes = [
    'catalog/service/x',
    'catalog/node/self',
    'catalog/services',
    'health/service/x',
    'health/state/any',
  ];
  const calls = Object.entries({
    discover: { query: { name: 'x', exact: true }, explain: true, resolve: 'one' },
    events: { query: { text: 'x', limit: 1 }, since: 1 },
    reserve: { service: 'db-*', for: ['role:r', 'self'] },
    release: { service: 'db-*' },
    assign: { key: 'self', roles: ['r'] },
    demote: { key: 'self', since: '1h' },
  });
  const requests = [
    () => [`/v1/${dice.pick(['services', 'prometheus'])}?${search()}`],
    () => [`/v1/${inUrl(`${dice.pick(consulRoutes)}?tag=t&passing&index=1&dc=dc1`)}`],
    () => {
      const [name, args] = dice.pick(calls);
      return [`/v1/call/${name}`, { method: 'POST', body: mutate(dice, args) }];
    },
    () => ['/v1/services', { method: 'POST', body: mutate(dice, dice.pick([service, [service]])) }],
    () => [`/v1/services/${search()}`, { method: 'DELETE' }],
    () => [
      `/v1/call/${dice.pick(['discover', 'local', 'complete', 'drain', 'remove', '__proto__'])}`,
      {
        method: 'POST',
        body: mutate(dice, dice.pick([{ query: { tags: ['t'] }, min: 1 }, { keys: ['k'] }, { service: 'x' }])),
      },
    ],
  ];
  const statuses = new Set();
  for (let count = 0; count < INPUTS; count++) {
    const [path, options] = dice.pick(requests)();
    const response = await node.http(path, { ...options, agent });
    statuses.add(response.text().includes('"code":"failed"') ? response.text() : response.status);
    if (count % 50 === 0)
      await connect(node.status.socket)
        .end(mutateBytes(dice, Buffer.from('GET /v1/status HTTP/1.1\r\nhost: x\r\n\r\n')))
        .toArray();
  }
  expect([...statuses].filter((status) => ![403, 405, 409].includes(status)).sort()).toEqual([200, 400, 404]);
  await expectUnpolluted(node);
});

fuzz('DNS queries get no answer or a well-formed one that fits', async (dice) => {
  const urls = [
    '10.0.0.1:80',
    'http://[::1]/',
    `http://${'a'.repeat(64)}.test/`,
    'x://a..b:1',
    'http://ü.test',
    '://',
    'tcp://h:99999',
  ];
  const source = {
    find: (name) => urls.map((url) => ({ name, tags: ['a'], url })).filter(() => dice.chance(0.5)),
    endpointOf: ({ url }) => endpointOf(url),
    addressesOf: async () => ['10.0.0.2', 'fd00::2'].filter(() => dice.chance(0.5)),
    isBarredFrom: () => dice.chance(0.5),
    address: '127.0.0.1',
    knowsAll: () => true,
  };
  const answerQuery = async (bytes) => {
    const query = readQuery(bytes);
    if (!query) return undefined;
    const prepared = query.question ? await resolve(query.question, source) : { rcode: query.rcode, answers: [] };
    return writeReply(query, prepared, 'udp');
  };
  const names = [
    'web.service.leyline',
    '_web._tcp.service.leyline',
    'a.web.service.leyline',
    '10-0-0-1.addr.leyline',
    `${'é'.repeat(31)}.service.leyline`,
  ];
  const rcodes = new Set();
  for (let count = 0; count < INPUTS; count++) {
    const query = packet.encode({
      id: 1,
      questions: [{ name: dice.pick(names), type: dice.pick(['A', 'AAAA', 'SRV', 'ANY']) }],
      additionals: dice.chance(0.5) ? [{ type: 'OPT', name: '.' }] : [],
    });
    const answer = await answerQuery(dice.chance(0.1) ? query : mutateBytes(dice, query));
    if (answer) rcodes.add(answer.length <= 8192 ? packet.decode(answer).rcode : 'too long');
  }
  expect([...rcodes].sort()).toEqual(['FORMERR', 'NOERROR', 'NOTIMP', 'NXDOMAIN', 'REFUSED']);
});
