// The real trust, registry, registrar, replica, mesh and memory code, with a disk and a dialler that are simulated.
import { createHash } from 'node:crypto';
import { Clock } from '../../src/model/clock.js';
import { Identity } from '../../src/model/keys.js';
import { keepLearning, recall, recallPeers } from '../../src/node/memory.js';
import { Registrar } from '../../src/node/services/registrar.js';
import { Registry } from '../../src/registry/registry.js';
import { Mesh } from '../../src/sync/mesh.js';
import { Publisher } from '../../src/sync/publisher.js';
import { Replica } from '../../src/sync/replica.js';
import { Trust } from '../../src/trust/trust.js';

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

  async commit(changes) {
    for (const change of changes) this.note(change);
  }
}

export class SimulatedNode {
  disk = new Disk();
  wasClockStepped = false;
  peers = [];
  share = 'own';
  /** False for one behind NAT. */
  isDiallable = true;
  /** Its trust list, if that is not everyone. */
  trusts;
  /** Rewrites each frame that this node sends into the frames that it really sends. */
  tamper;
  bytesSent = 0;
  bytesReceived = 0;
  ticks = 0;
  isStopping = false;
  onStart = () => undefined;
  #clockError = 0;
  #paused = false;
  #timer;
  #serial = 0;

  constructor(world, index) {
    Object.assign(this, { world, index, identity: identityOf(index), address: `/sim/${index}` });
    this.key = this.identity.publicKey;
  }

  get running() {
    return this.replica !== undefined;
  }

  get clockError() {
    return this.#clockError;
  }

  set clockError(error) {
    this.#clockError = error;
    this.wasClockStepped ||= error !== 0;
  }

  get paused() {
    return this.#paused;
  }

  set paused(paused) {
    this.#paused = paused;
    if (this.running) this.#setTimer();
  }

  /** Its saved registrations. */
  get services() {
    return [...this.disk.table('registrations').values()];
  }

  get advertised() {
    return this.services.filter(({ drained }) => drained === undefined);
  }

  async start({ resuming = false } = {}) {
    const { world, identity, disk, share } = this;
    const clock = new Clock({ wall: () => EPOCH + world.time + this.clockError, elapsed: () => world.time });
    const trust = new Trust(this.key, () => clock.source.wall());
    const registry = (this.registry = new Registry(trust, clock));
    const { random, hex } = world.dice;
    const publisher = new Publisher(identity, registry, { random, randomId: () => hex(32) }, () => share);
    this.replica = new Replica({
      registry,
      publisher,
      role: 'serve',
      share: () => share,
      verify: world.verify,
      random,
    });
    this.registrar = new Registrar(disk, registry, publisher, () => undefined);
    trust.setEntries(this.trusts ?? world.everyone);
    await recall(disk, registry);
    if (world.persists) keepLearning(disk, registry);
    await this.registrar.load();
    this.mesh = new Mesh(this.replica, random);
    recallPeers(disk, registry, this.mesh);
    this.mesh.configure(this.peers.map((peer) => peer.address));
    this.onStart(this);
    this.replica.start([this.address], resuming);
    await this.registrar.start();
    this.replica.on('sooner', () => this.#setTimer());
    this.#setTimer();
    this.mesh.dialWith((contact) => this.#dial(contact));
  }

  crash() {
    const { replica } = this;
    this.replica = this.#timer = undefined;
    this.#paused = this.isStopping = false;
    replica.removeAllListeners('sooner');
    this.mesh.dialWith(undefined);
    for (const link of replica.openLinks) link.wire.close('crashed');
  }

  /** Its last word may or may not get out before the links close. */
  async stop(linger = 100) {
    this.isStopping = true;
    await this.registrar.stop();
    this.replica.publisher.stop();
    await this.world.run(linger);
    this.crash();
  }

  /** Adds a service or, given an ID, changes one. Resolves to its ID. */
  async register(content, id) {
    const { name, instance } = this.registrar.byId.get(id)?.service ?? { ...content, instance: `${this.#serial++}` };
    const service = { tags: [], ttl: 300_000, metadata: {}, description: '', ...content, name, instance };
    return (await this.registrar.register([service], { save: true })).registrations[0].id;
  }

  async registerMany(count, content) {
    const ids = [];
    while (ids.length < count) ids.push(await this.register(content));
    return ids;
  }

  unregister(id) {
    return this.registrar.unregister({ service: id });
  }

  linkTo(other) {
    return this.replica.openLinks.find(({ key }) => key === other.key);
  }

  /** What lookups return, as `provider index/ID/name/description`. */
  view() {
    return this.registry
      .find({})
      .map(({ providerPubkey, bytes }) => this.world.byKey.get(providerPubkey).#describe(JSON.parse(bytes)))
      .sort();
  }

  /** What others' views should have of it. */
  truth() {
    return this.advertised.map(({ id, service }) => this.#describe({ ...service, id }));
  }

  #describe({ id, name, description }) {
    return `${this.index}/${id}/${name}/${description}`;
  }

  #setTimer() {
    const timer = (this.#timer = Symbol());
    this.world.after(Math.max(1, Math.ceil(this.replica.schedule.untilTick)), () => {
      if (this.#timer !== timer || this.paused) return;
      this.ticks++;
      for (let more = this.replica.tick(); more;) more = this.replica.work();
      this.mesh.dialDue();
      this.mesh.shed();
      this.#setTimer();
    });
  }

  #dial({ addresses: [address], isReferable }) {
    const { world, replica } = this;
    const target = world.nodes[Number(address.split('/')[2])];
    const answers = world.canReach(this, target) && target.isDiallable && !target.paused && !this.paused;
    const outcome = () => {
      if (!answers || !target.running) return { error: answers ? 'refused' : 'timed out', refused: answers };
      world.connect(this, target, isReferable);
      return { key: target.key, address: target.address };
    };
    return new Promise((resolve) =>
      world.after(answers ? 2 * world.latency() : DIAL_TIMEOUT, () => {
        if (this.replica === replica) resolve(outcome());
        return settled();
      }),
    );
  }
}
