import { once } from 'node:events';
import { connect } from 'node:net';
import { serve } from '../support/cli.js';
import { later } from '../support/dispose.js';
import { eventually } from '../support/wait.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const get = (path) => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`;

function open(node) {
  const socket = connect(node.status.socket).on('error', () => undefined);
  later(() => socket.destroy());
  return socket;
}

async function lookupsOf(node) {
  return Number(/^leyline_lookups_total (\d+)/m.exec((await node.http('/metrics')).text())[1]);
}

async function nodeWithLargeServices(count) {
  const node = await serve();
  const metadata = Object.fromEntries(times(12, (key) => [key, 'x'.repeat(4096)]));
  await node.http('/v1/services', { method: 'POST', body: times(count, (index) => ({ name: `s${index}`, metadata })) });
  return node;
}

test('pipelined requests are answered only as their answers are read, and in order', async () => {
  const node = await nodeWithLargeServices(10);
  const socket = open(node);
  const limits = times(60, (index) => 10 - (index % 2));
  socket.write(limits.map((limit) => get(`/v1/services?limit=${limit}`)).join(''));
  await once(socket, 'readable');
  expect(await lookupsOf(node)).toBeLessThan(10);

  socket.write(get('/v1/health').replace('Host', 'Connection: close\r\nHost'));
  const answers = (await socket.setEncoding('latin1').toArray()).join('').split('HTTP/1.1 200').slice(1, -1);
  expect(answers.map((answer) => answer.split('"signature"').length - 1)).toEqual(limits);
});

test('clients that do not read share one budget, and the first of them is dropped', async () => {
  const node = await nodeWithLargeServices(10);
  const first = open(node);
  first.write(get('/v1/services'));
  await once(first, 'readable');
  for (let count = 0; count < 80; count++) open(node).write(get('/v1/services'));
  await eventually(async () => expect(await lookupsOf(node)).toBe(81));
  const whole = await node.http('/v1/services');
  expect(whole.json()).toHaveLength(10);
  expect(Buffer.concat(await first.toArray()).length).toBeLessThan(whole.text().length);
});
