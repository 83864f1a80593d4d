// Lookups in a fleet from a home whose node is not running.
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Store } from '../../src/home/store.js';
import { Home, listening } from '../support/cli.js';
import { fleet, sees } from '../support/fleet.js';
import { certified, seededHome } from '../support/seeded-home.js';
import { Signer } from '../support/signer.js';

test('one current member answers for a fleet, so its dead members are hardly dialled and hide nothing', async () => {
  let dials = 0;
  const mute = await listening(createServer(() => dials++));
  const [founder, own, ...dead] = Array.from({ length: 62 }, () => new Signer());
  const certificates = [own, ...dead].map((each) => certified(founder, each));
  const issuer = await seededHome(founder, certificates).serve();
  await issuer.register('api');
  const peer = ({ key }, address, lastSeen) => ['peers', key, { addresses: [address], lastSeen }];
  const peers = dead.map((each) => peer(each, `/ip4/127.0.0.1/tcp/${mute}`, Date.now()));
  const laptop = seededHome(
    own,
    [...certificates, ...peers, peer(founder, issuer.address.replace(/\/p2p\/.*/, ''), 1)],
    [{ publicKey: founder.key, action: 'allow', issuer: true }],
  );

  expect(await laptop.run(['discover', '--json', '--name', 'none'])).toMatchObject({ code: 0, stdout: '[]\n' });
  // How many are tried before the issuer answers depends on how soon it does.
  expect(dials).toBeLessThan(dead.length);
  expect([await laptop.names(), await laptop.names('--wait', '20s')]).toEqual([['api'], ['api']]);
});

test("one member's word does not erase the address that a home knows another by", async () => {
  const [founder, own, member] = Array.from({ length: 3 }, () => new Signer());
  const certificates = [own, member].map((each) => certified(founder, each));
  const trustList = [{ publicKey: founder.key, action: 'allow', issuer: true }];
  const issuer = await seededHome(founder, certificates).serve();
  const web = await seededHome(member, certificates, trustList).serve('--peer', issuer.address);
  await web.register('web');
  await sees(issuer, ['web']);
  const addressOf = (node) => node.address.replace(/\/p2p\/.*/, '');
  const known = `/ip4/127.0.0.1/tcp/${await listening(createServer((socket) => socket.destroy()))}`;
  const peers = [
    ['peers', founder.key, { addresses: [addressOf(issuer)], lastSeen: 1 }],
    ['peers', member.key, { addresses: [known], lastSeen: 1 }],
  ];
  const laptop = seededHome(own, [...certificates, ...peers], trustList);

  expect(await laptop.names()).toEqual(['web']);
  const store = new Store(() => undefined);
  await store.load(join(laptop.path, 'state/journal'), false);
  expect(store.table('peers').get(member.key).addresses).toEqual([known, addressOf(web)]);
});

test('a member that blocks a provider does not hide it from a home with no node', async () => {
  const [issuer, web] = await fleet('web');
  const laptop = new Home();
  await laptop.join(issuer);
  await sees(web, ['issuer', 'web']);
  await issuer.json(['trust', 'block', 'web']);
  expect(await laptop.names()).toEqual(['issuer', 'web']);
});

test('a revoked member is believed by a pass that reaches nobody else, and not once the issuer answers under a new key', async () => {
  const [issuer, web] = await fleet('web');
  const job = Object.assign(new Home(), { env: { LEYLINE_PASS: (await issuer.json(['pass', '--name', 'ci'])).pass } });
  await web.stop();
  await issuer.json(['trust', 'revoke', 'web']);
  await issuer.json(['keys', 'rotate']);
  await issuer.stop();
  await web.serve();
  expect(await job.names()).toEqual(['web']);
  await issuer.serve();
  expect(await job.names()).toEqual(['issuer']);
});
