// Runs the real trust, registry, replica, mesh and memory code on a virtual clock and a network that can be cut.
import { createHash } from 'node:crypto';
import { Clock } from '../../src/model/clock.js';
import { Identity, verifyOne } from '../../src/model/keys.js';
import { Trust } from '../../src/trust/trust.js';
import { keepLearning, recall } from '../../src/node/memory.js';
import { Registry } from '../../src/registry/registry.js';
import { Mesh } from '../../src/sync/mesh.js';
import { Publisher } from '../../src/sync/publisher.js';
import { Replica } from '../../src/sync/replica.js';
import { TIMING } from '../../src/sync/timing.js';
import { seeded } from '../support/random.js';

const EPOCH = 1_800_000_000_000;
const DIAL_TIMEOUT = 3000;
const identities = [];

function identityOf(index) {
  return (identities[index] ??= new Identity(createHash('sha256').update(`node ${index}`).digest('hex')));
}

/** Resolves once every promise that can settle has, so that virtual time does not pass meanwhile. */
const settled = () => new Promise((resolve) => process.nextTick(resolve));

class Disk {
  tables = new Map();

  table(name) {
    if (!this.tables.has(name)) this.tables.set(name, new Map());
    return this.tables.get(name);
  }

  note([table, key, value]) {
    if (value === undefined) this.table(table).delete(key);
    else this.table(table).set(key, value);
  }
}

class SimulatedNode {
  disk = new Disk();
  clockError = 0;
  paused = false;
  peers = [];
  share = 'own';
  /** Rewrites each frame that this node sends into the frames that it really sends. */
  tamper;
  bytesSent = 0;
  onStart = () => undefined;

  constructor(world, index) {
    Object.assign(this, { world, index, identity: identityOf(index), address: `/sim/${index}` });
    this.key = this.identity.publicKey;
  }

  get running() {
    return this.replica !== undefined;
  }

  async start() {
    const { world, identity, disk, share } = this;
    const clock = new Clock({ wall: () => EPOCH + world.time + this.clockError, elapsed: () => world.time });
    const trust = new Trust(this.key, () => clock.source.wall());
    const registry = (this.registry = new Registry(trust, clock));
    const { random, hex } = world.dice;
    const replica = (this.replica = new Replica({
      registry,
      publisher: new Publisher(identity, registry, { random, randomId: () => hex(32) }, () => share),
      role: 'serve',
      share: () => share,
      verify: world.verify,
      random,
    }));
    trust.setEntries(this.trusts ?? world.everyone);
    await recall(disk, registry);
    if (world.persists) keepLearning(disk, registry);
    this.mesh = new Mesh(replica, random);
    this.mesh.configure(this.peers.map((peer) => peer.address));
    replica.publisher.on('reissued', (oldId, id) => {
      disk.note(['services', id, disk.table('services').get(oldId)]);
      disk.note(['services', oldId]);
    });
    this.onStart(this);
    replica.start([this.address]);
    for (const [id, content] of [...disk.table('services')]) replica.publisher.offer(id, content);
    this.mesh.dialWith((contact) => this.#dial(contact));

    let ticks = 0;
    const tick = () => {
      if (this.replica !== replica) return;
      world.after(TIMING.tick, tick);
      if (this.paused) return;
      for (let more = replica.tick(); more;) more = replica.work();
      if (++ticks % 5 > 0) return;
      this.mesh.dialDue();
      this.mesh.shed();
    };
    world.after(1 + world.dice.below(TIMING.tick), tick);
  }

  crash() {
    const { replica } = this;
    this.replica = undefined;
    this.mesh.dialWith(undefined);
    this.paused = false;
    for (const link of replica.openLinks) link.wire.close('crashed');
  }

  /** Its last word may or may not get out before the links close. */
  async stop(linger = 100) {
    this.replica.publisher.stop();
    await this.world.run(linger);
    this.crash();
  }

  register(content, id = this.world.dice.hex(32)) {
    this.disk.note(['services', id, { tags: [], description: '', ttl: 300_000, metadata: {}, ...content }]);
    this.disk.note(['clock', 'latest', this.registry.clock.now()]);
    this.replica.publisher.offer(id, this.disk.table('services').get(id));
    return id;
  }

  unregister(id) {
    this.replica.publisher.withdraw(id, this.disk.table('services').get(id).ttl, 'unregistered');
    this.disk.note(['services', id]);
  }

  /** What lookups return, as `provider index/ID/name`. */
  view() {
    return this.registry
      .find({})
      .map(({ providerPubkey, id, name }) => `${this.world.byKey.get(providerPubkey).index}/${id}/${name}`)
      .sort();
  }

  #dial({ addresses: [address] }) {
    const { world, replica } = this;
    const target = world.nodes[Number(address.split('/')[2])];
    const answers = world.canReach(this, target) && !target.paused && !this.paused;
    return new Promise((resolve, reject) =>
      world.after(answers ? 2 * world.latency() : DIAL_TIMEOUT, () => {
        if (this.replica !== replica) return undefined;
        if (answers && target.running) {
          world.connect(this, target);
          resolve({ key: target.key, address: target.address });
        } else reject(new Error('no answer'));
        return settled();
      }),
    );
  }
}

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
  connect(opener, acceptor) {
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
        const { frame } = end.inbox.shift();
        if (!frame) return close(end, from);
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
        wake,
        close: () => close(end, other),
      });
    }
  }
}
