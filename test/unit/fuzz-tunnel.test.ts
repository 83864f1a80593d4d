import { setImmediate as nextTurn } from 'node:timers/promises';
import { readService } from '../../src/model/service.js';
import { FrameReader, KIND, amountPayload } from '../../src/tunnel/frames.js';
import { Session } from '../../src/tunnel/session.js';
import { tryJson } from '../../src/util/schema.js';
import { mutate, mutateBytes } from '../support/hostile.js';
import { seeded } from '../support/random.js';
import { echo, frames } from '../support/tunnel.js';

const FUZZ_INPUTS = Number(process.env.FUZZ_INPUTS ?? 500);
const TIME_LIMIT = 60_000 + 10 * FUZZ_INPUTS;

test(
  'mutated frames are read alike however they are cut, and throw nothing out of a session',
  async () => {
    const dice = seeded(7);
    const valid = frames(
      ['ping', 0],
      ['open', 1, Buffer.from('id')],
      ['data', 1, Buffer.from('hello')],
      ['credit', 1, amountPayload(9)],
      ['end', 1],
      ['open', 2],
      ['reset', 2, Buffer.from('lost')],
    );
    function readIn(pieces) {
      const seen = [];
      const reader = new FrameReader((kind, call, payload) => {
        if (kind === KIND.data) seen.push(...[...payload].map((byte) => [kind, call, byte]));
        else seen.push([kind, call, ...payload]);
      });
      try {
        for (const piece of pieces) reader.read(piece);
      } catch ({ message }) {
        seen.push(message);
      }
      return seen.join(' ');
    }
    let closed = 0;
    for (let input = 0; input < FUZZ_INPUTS; input++) {
      const bytes = mutateBytes(dice, valid);
      expect(readIn([...bytes].map((byte) => Buffer.of(byte)))).toBe(readIn([bytes]));
      const session = new Session({ isFull: false, send() {}, close: () => closed++ }, { answer: echo });
      session.receive(bytes);
      await nextTurn();
      if (session.isOpen) closed--;
      session.close();
    }
    expect(closed).toBeGreaterThan(0);
    expect(closed).toBeLessThan(FUZZ_INPUTS);
  },
  TIME_LIMIT,
);

test(
  'a mutated service is refused by name, or is exposed in one way and to someone, and reads back the same',
  () => {
    const dice = seeded(8);
    const exposures = ['localhost:80', { tcp: '[::1]:80', proxyProtocol: true }, { cmd: 'cat', mcp: true }];
    let exposed = 0;
    for (let input = 0; input < FUZZ_INPUTS; input++) {
      const given = tryJson(
        String(mutate(dice, { name: 'a', expose: dice.pick(exposures), allow: ['fleet', 'role:a'] })),
      );
      let service;
      try {
        service = readService(given, 'input');
      } catch (error) {
        expect(error.code).toBe('invalid-input');
      }
      if (!service?.expose) continue;
      exposed++;
      expect([service.expose.tcp, service.expose.cmd].filter(Boolean)).toHaveLength(1);
      expect(service.allow.length).toBeGreaterThan(0);
      expect(readService(JSON.parse(JSON.stringify(service)), 'stored')).toEqual(service);
    }
    expect(exposed).toBeGreaterThan(0);
  },
  TIME_LIMIT,
);
