// A virtual clock, and a network that can be cut, for nodes that run the real code.
import { verifyOne } from '../../src/model/keys.js';
import { seeded } from '../support/random.js';
import { SimulatedNode } from './node.js';

export class World {
  time = 0;
  /** Whether nodes store what they learn. A fleet that never restarts can save the memory. */
  persists = true;
  canReach = () => true;
  /** Sees each frame as it is handed to a node. */
  onFrame = () => undefined;
  #agenda = new Map();
  #verified = new Map();

  constructor(seed, size) {
    this.dice = seeded(seed);
    this.nodes = Array.from({ length: size }, (_, index) => new SimulatedNode(this, index));
    this.byKey = new Map(this.nodes.map((node) => [node.key, node]));
    this.everyone = this.nodes.map(({ key }) => ({ publicKey: key, action: 'allow' }));
  }

  latency = () => 2 + this.dice.below(10);

  /** Each distinct record is really checked, once for the whole world. */
  verify = async (checks) =>
    checks.map((check) => {
      const known = this.#verified.get(check.signature);
      if (known?.equals(check.message)) return true;
      const valid = verifyOne(check);
      if (valid) this.#verified.set(check.signature, check.message);
      return valid;
    });

  after(delay, action) {
    const at = this.time + delay;
    if (this.#agenda.has(at)) this.#agenda.get(at).push(action);
    else this.#agenda.set(at, [action]);
  }

  async run(duration) {
    for (const end = this.time + duration; this.time < end; this.time++) {
      for (const action of this.#agenda.get(this.time) ?? []) {
        const pending = action();
        if (pending?.then) await pending;
      }
      this.#agenda.delete(this.time);
    }
  }

  /** Resolves to the time that it took, or to undefined. */
  async runUntil(holds, limit, step = 100) {
    for (const start = this.time; this.time - start <= limit; await this.run(step))
      if (holds()) return this.time - start;
    return undefined;
  }

  /** A stream like TCP's: in order, and held back while the path is cut or the reader is paused. */
  connect(opener, acceptor, referable) {
    const latency = this.latency();
    const ends = [opener, acceptor].map((node) => ({
      node,
      replica: node.replica,
      inbox: [],
      scheduled: false,
      waking: false,
      closed: false,
    }));
    const deliver = async (end, from) => {
      end.scheduled = false;
      while (end.inbox[0]?.at <= this.time && !end.closed && end.node.replica === end.replica) {
        if (end.node.paused || !this.canReach(end.node, from.node)) return schedule(end, from, 200);
        const delay = end.replica.budgets.delay(from.node.key);
        if (delay > 0) return schedule(end, from, Math.ceil(delay));
        const { frame } = end.inbox.shift();
        if (!frame) return close(end, from);
        end.node.bytesReceived += frame.length;
        this.onFrame(end.node, frame, from.node);
        await end.replica.receive(end.link, frame).catch((error) => {
          if (!from.node.tamper) throw error;
          close(end, from);
        });
      }
      if (end.inbox.length > 0 && !end.closed && end.node.replica === end.replica)
        schedule(end, from, end.inbox[0].at - this.time);
    };
    const schedule = (end, from, delay) => {
      if (!end.scheduled) this.after(delay, () => deliver(end, from));
      end.scheduled = true;
    };
    const post = (to, from, frame) => {
      to.inbox.push({ frame, at: this.time + latency });
      schedule(to, from, latency);
    };
    const close = (end, other) => {
      if (end.closed) return;
      end.closed = true;
      post(other, end, undefined);
      if (end.node.replica === end.replica) end.replica.disconnect(end.link);
    };
    const flush = (end, other) => {
      end.waking = false;
      for (let frame; !end.closed && (frame = end.link.outbox.next());) {
        end.node.bytesSent += frame.length;
        for (const each of end.node.tamper?.(frame) ?? [frame]) post(other, end, each);
      }
    };
    for (const [end, other] of [ends, ends.toReversed()]) {
      const wake = () => {
        if (!end.waking) this.after(0, () => flush(end, other));
        end.waking = true;
      };
      end.link = end.replica.connect({
        key: other.node.key,
        outbound: end === ends[0],
        referable,
        wake,
        close: () => close(end, other),
      });
    }
  }
}
