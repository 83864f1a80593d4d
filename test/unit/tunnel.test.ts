import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { CallError } from '../../src/tunnel/errors.js';
import { FrameReader, FrameWriter, KIND, amountPayload } from '../../src/tunnel/frames.js';
import { CALL_LIMITS } from '../../src/tunnel/limits.js';
import { Session } from '../../src/tunnel/session.js';
import { FIRST_WINDOW, ReceiveWindow, WindowShare } from '../../src/tunnel/window.js';
import { later } from '../support/dispose.js';
import { seeded } from '../support/random.js';
import { echo, frames } from '../support/tunnel.js';

/** Two sessions, joined by a path that cuts bytes up at random and is often full. */
function sessions(answer, dice = seeded(1)) {
  const ends = [];
  const carrier = (from) => ({
    isFull: false,
    send(bytes) {
      this.isFull = dice.chance(0.5);
      const cut = dice.below(bytes.length);
      setImmediate(() => {
        for (const piece of [bytes.subarray(0, cut), bytes.subarray(cut)]) ends[1 - from].receive(piece);
        this.isFull = false;
        ends[from].drained();
      });
    },
    close: () => setImmediate(() => ends[1 - from].close()),
  });
  ends.push(new Session(carrier(0)), new Session(carrier(1), { answer }));
  later(() => ends[0].close());
  return ends;
}

/** A session that takes calls, with the peer's side left to the test. */
function answering(answer, carrier = {}) {
  const session = new Session({ isFull: false, send() {}, close() {}, ...carrier }, { answer });
  later(() => session.close());
  return session;
}

const pattern = (dice, length) => Buffer.alloc(length, dice.hex(62), 'hex');

test.each([1, 2, 3])(
  'calls that share a path each get their own bytes back, whole and in order (seed %i)',
  async (seed) => {
    const dice = seeded(seed);
    const [caller] = sessions(echo, dice);
    const sizes = [0, 1, FIRST_WINDOW, FIRST_WINDOW + 1, ...Array.from({ length: 12 }, () => dice.below(600_000))];
    await Promise.all(
      sizes.map(async (size) => {
        const [call, sent] = [await caller.open(''), pattern(dice, size)];
        for (let at = 0, length; at < size; at += length)
          call.write(sent.subarray(at, at + (length = 1 + dice.below(90_000))));
        expect((await buffer(call.end())).equals(sent)).toBe(true);
      }),
    );
    expect(caller.size).toBe(0);
  },
);

test('a reader that stalls holds back its own writer after one window, and no other call', async () => {
  const [caller, provider] = sessions((call, request) => (request === 'stall' ? call.accept() : echo(call)));
  const stalled = await caller.open('stall');
  stalled.write(Buffer.alloc(10 * FIRST_WINDOW));
  expect(String(await buffer((await caller.open('echo')).end('hello')))).toBe('hello');
  await caller.ping();
  expect(provider.traffic.received).toBe(FIRST_WINDOW + 'hello'.length);
});

test('a write may use its buffer again as soon as it is done', async () => {
  const call = await sessions(echo)[0].open('');
  const bytes = Buffer.from('first');
  await new Promise((resolve) => call.write(bytes, resolve));
  expect(String(await buffer(call.end(bytes.fill('-'))))).toBe('first-----');
});

test.each([
  ['is reset', (call) => call.destroy(new CallError('command-failed')), 'command-failed'],
  ['is closed without an end', (call) => call.destroy(), 'closed'],
  ['loses its session', (_, session) => session.close(), 'lost'],
])('a call that %s gives all that was sent before, and then an error and no end', async (_, fail, reason) => {
  const [caller, provider] = sessions((call) => {
    call.accept();
    call.write(Buffer.alloc(50_000), () => void provider.ping().then(() => fail(call, provider)));
  });
  const call = await caller.open('');
  while (caller.size > 0) await nextTurn();
  let received = 0;
  call.on('data', (chunk) => (received += chunk.length)).on('end', () => (received = 'ended'));
  expect(await once(call, 'error')).toMatchObject([{ reason }]);
  expect(received).toBe(50_000);
});

test('only the reason for a reset travels, never the text of an error', async () => {
  const [caller] = sessions((call) => call.destroy(new Error('connect ECONNREFUSED 10.9.8.7:5432')));
  await expect(caller.open('')).rejects.toMatchObject({
    reason: 'broken',
    message: expect.not.stringContaining('10.9'),
  });
});

test('a call that is not answered in time fails, and is reset at the other end', async () => {
  let waiting;
  const [caller] = sessions((call) => (waiting = call));
  await expect(caller.open('', 1)).rejects.toMatchObject({ reason: 'no-route' });
  await caller.ping();
  expect(waiting.destroyed).toBe(true);
});

test('windows grow for readers that keep up, to a limit for each, for each session and for all, and are given back', () => {
  const windows = [];
  function grow(share) {
    const window = new ReceiveWindow(share);
    windows.push(window);
    let size = FIRST_WINDOW;
    for (let round = 0; round < 12; round++) {
      window.arrived(size);
      size = window.read(size, 1000);
    }
    return size - FIRST_WINDOW;
  }
  const growMany = (share) => Array.from({ length: 50 }, () => grow(share)).reduce((a, b) => a + b);
  expect(grow(new WindowShare())).toBe(CALL_LIMITS.window - FIRST_WINDOW);
  const shares = Array.from({ length: 20 }, () => growMany(new WindowShare()));
  expect(shares[0]).toBeLessThan(CALL_LIMITS.windows / 2);
  expect(shares[1]).toBeGreaterThan(CALL_LIMITS.window);
  expect(shares.reduce((a, b) => a + b)).toBeLessThan(CALL_LIMITS.windows - CALL_LIMITS.window + FIRST_WINDOW);
  for (const window of windows.splice(0)) window.close();
  expect(grow(new WindowShare())).toBe(CALL_LIMITS.window - FIRST_WINDOW);
  windows[0].close();
});

test('a call that has gone quiet gives up its spare credit, and still works', async () => {
  let served;
  const [caller, provider] = sessions((call) => (served = call.resume()).accept());
  const call = await caller.open('');
  await provider.ping();
  provider.roundTrip = 1000;
  await new Promise((resolve) => call.write(Buffer.alloc(2_000_000), resolve));
  await caller.ping();
  for (let tick = 0; tick < 2; tick++) call.releaseSpareCredit();
  served.pause();
  call.end(Buffer.alloc(2_000_000));
  for (let trip = 0; trip < 20; trip++) await caller.ping();
  expect(caller.traffic.sent).toBeLessThanOrEqual(2_000_000 + 3 * FIRST_WINDOW);
  expect(await buffer(served.end())).toHaveLength(2_000_000);
});

test.each([
  ['sends past its credit', [['open', 1], ...Array(3).fill(['data', 1, Buffer.alloc(30_000)])]],
  [
    'sends after its end',
    [
      ['open', 1],
      ['end', 1],
      ['data', 1, Buffer.alloc(1)],
    ],
  ],
  [
    'uses a number twice',
    [
      ['open', 1],
      ['open', 1],
    ],
  ],
  [
    'gives up credit that it does not have',
    [
      ['open', 1],
      ['release', 1, amountPayload(1)],
    ],
  ],
  ['sends too large a frame', [['open', 1, Buffer.alloc(5000)]]],
  ['opens calls without end', Array.from({ length: CALL_LIMITS.connections + 1 }, (_, index) => ['open', index + 1])],
])('a peer that %s loses its session', (_, list) => {
  const session = answering((call) => call.accept());
  session.receive(frames(...list.slice(0, -1)));
  expect(session.isOpen).toBe(true);
  session.receive(frames(list.at(-1)));
  expect(session.isOpen).toBe(false);
});

test("a provider cannot open a call on its caller's session", () => {
  const [caller] = sessions(echo);
  caller.receive(frames(['open', 1]));
  expect([caller.isOpen, caller.size]).toEqual([false, 0]);
});

test('a peer that asks for answers and reads none loses its session', () => {
  const session = answering(echo, { isFull: true });
  const pings = frames(...Array(1000).fill(['ping', 0]));
  for (let round = 0; round < 200; round++) session.receive(pings);
  expect(session.isOpen).toBe(false);
});

test('frames of unknown kinds are passed over', async () => {
  let served;
  const session = answering((call) => (served = call));
  const unknown = (call) => [200, call, Buffer.from('later')];
  session.receive(frames(unknown(0), ['open', 1], unknown(1), ['data', 1, Buffer.from('hi')], ['end', 1]));
  expect(String(await buffer(served))).toBe('hi');
});

test("a call's consecutive data goes in one frame, and nothing passes another frame", () => {
  const [writer, read] = [new FrameWriter(), []];
  const reader = new FrameReader((kind, call, payload) => read.push([kind, call, String(payload)]));
  for (const [call, text] of [
    [1, 'a'],
    [1, 'b'],
    [2, 'c'],
    [1, 'd'],
  ])
    writer.writeData(call, Buffer.from(text));
  writer.write(KIND.ping, 0);
  writer.writeData(1, Buffer.from('e'));
  reader.read(writer.take());
  writer.writeData(1, Buffer.from('f'));
  reader.read(writer.take());
  const data = (call, text) => [KIND.data, call, text];
  expect(read).toEqual([data(1, 'ab'), data(2, 'c'), data(1, 'd'), [KIND.ping, 0, ''], data(1, 'e'), data(1, 'f')]);
});
