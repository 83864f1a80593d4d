// The least that any Node program must do for some of the measures, with no libp2p, schemas or indexes. Given a journal
// and the ports of others, it passes on what is posted to it; without, it checks that and tells its watcher. Asked for
// /ping/PORT/PORT, it pings those every second from then on.
import { createCipheriv, createDecipheriv, createPrivateKey, createPublicKey, sign, verify } from 'node:crypto';
import { once } from 'node:events';
import { constants, open } from 'node:fs/promises';
import { createServer } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { buffer } from 'node:stream/consumers';

const [journalPath, ...ports] = process.argv.slice(2);
const secret = createPrivateKey({
  key: Buffer.from(`302e020100300506032b657004220420${'1'.repeat(64)}`, 'hex'),
  format: 'der',
  type: 'pkcs8',
});
const key = createPublicKey(secret);
const CIPHER = ['chacha20-poly1305', Buffer.alloc(32), Buffer.alloc(12), { authTagLength: 16 }];
const ANSWER = Buffer.alloc(700, ' ');
const journal = journalPath && (await open(journalPath, constants.O_WRONLY | constants.O_DSYNC));
const PING = Buffer.alloc(50);
const dial = (port) => connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => undefined);
const peers = ports.map(dial);
let watcher;

function send(sockets, message) {
  for (const socket of sockets) {
    const cipher = createCipheriv(...CIPHER);
    const sealed = [cipher.update(message), cipher.final()];
    socket.write(Buffer.concat([cipher.getAuthTag(), ...sealed]));
  }
}

async function publish(request, response) {
  const body = await buffer(request);
  const written = journal.write(body);
  send(peers, Buffer.concat([sign(null, body, secret), body]));
  await written;
  response.end();
}

function receive(sealed) {
  const decipher = createDecipheriv(...CIPHER).setAuthTag(sealed.subarray(0, 16));
  const signed = Buffer.concat([decipher.update(sealed.subarray(16)), decipher.final()]);
  if (signed.length === PING.length) return;
  if (verify(null, signed.subarray(64), key, signed.subarray(0, 64))) watcher.write(signed.subarray(64));
}

function beginPinging({ url }, response) {
  const neighbours = url.split('/').slice(2).map(dial);
  setInterval(() => send(neighbours, PING), 1000);
  response.end();
}

const http = createServer((request, response) => {
  if (request.method === 'POST') void publish(request, response);
  else if (request.url === '/watch') (watcher = response).flushHeaders();
  else if (request.url.startsWith('/ping/')) beginPinging(request, response);
  else setImmediate(() => response.end(ANSWER));
});
const tcp = createTcpServer((socket) => socket.on('data', receive));
await Promise.all([http, tcp].map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
console.log(JSON.stringify({ http: http.address().port, tcp: tcp.address().port }));
