import { setMaxListeners } from 'node:events';
import type { Connection, Libp2p } from '@libp2p/interface';
import { keyOfAddress } from '../model/multiaddr.js';
import { peerIdOf } from '../model/peer-id.js';
import type { Contact } from '../sync/contact.js';
import type { Dialled } from '../sync/mesh.js';
import type { Replica } from '../sync/replica.js';
import { withoutPeerId } from '../util/address.js';
import { messageOf } from '../util/errors.js';
import type { Log } from '../util/log.js';
import { dial, isRefusal, type Reached } from './dial.js';
import { introduce, type Introduction, type JoinRequest } from './fleet.js';
import { keyOf } from './framing.js';

export type Visit = Introduction & { key: string; address: string };
type Accept = (connection: Connection) => boolean | Promise<boolean>;

/** Makes a node's outbound connections, and keeps only those on which the key that was meant answers. */
export class Dialler {
  readonly #stopping = new AbortController();

  constructor(
    private readonly libp2p: Libp2p,
    private readonly replica: Replica,
    private readonly log: Log,
  ) {
    setMaxListeners(0, this.#stopping.signal);
  }

  /** For the mesh. The dial has failed unless `begin` can put the connection to use. */
  async toContact(contact: Contact, begin: (connection: Connection) => Promise<void>): Promise<Dialled> {
    const expected = contact.configured ? keyOfAddress(contact.addresses[0]!) : contact.key;
    let reached: Reached | undefined;
    try {
      reached = await this.#reach(contact.addresses, expected, (each) => this.#isOrSucceeds(each, expected));
      await begin(reached.connection);
      return { key: keyOf(reached.connection), address: reached.address };
    } catch (error) {
      reached?.connection.abort(error as Error);
      const reason = messageOf(error);
      if (reason !== contact.lastError && !this.#stopping.signal.aborted)
        this.log('warn', 'cannot reach peer', { key: contact.key, address: contact.addresses[0], reason });
      return { error: reason, refused: isRefusal(error) };
    }
  }

  /** For a call: at the addresses that the mesh has for it, and those that it has announced. */
  async toProvider(key: string, contacts: Contact[]): Promise<Connection> {
    const tried = contacts.filter((contact) => contact.key === key).flatMap(({ addresses }) => addresses);
    const told = this.replica.registry.holdings.get(key)?.presence?.multiaddrs.map(withoutPeerId) ?? [];
    return (await this.#reach([...new Set([...tried, ...told])], key, (each) => keyOf(each) === key)).connection;
  }

  /** Dials addresses afresh for one exchange of the fleet protocol. Nothing is sent unless `key`, if given, answers. */
  async visit(addresses: string[], key?: string, join?: JoinRequest): Promise<Visit> {
    const accept: Accept = (connection) => (join ? keyOf(connection) === key : this.#isOrSucceeds(connection, key));
    const { connection, address } = await this.#reach(addresses, key, accept);
    try {
      return { ...(await introduce(this.replica, connection, join)), key: keyOf(connection), address };
    } finally {
      connection.abort(new Error('done'));
    }
  }

  /** Gives up the dials that are under way. */
  stop(): void {
    this.#stopping.abort();
  }

  #reach(addresses: string[], key: string | undefined, accept: Accept): Promise<Reached> {
    const complete = addresses.map((address) =>
      key && address.endsWith('/p2p-circuit') ? `${address}/p2p/${peerIdOf(key)}` : address,
    );
    return dial(this.libp2p, complete, accept, this.#stopping.signal);
  }

  async #isOrSucceeds(connection: Connection, key: string | undefined): Promise<boolean> {
    const { replica } = this;
    const holds = (): boolean => !key || replica.registry.trust.lineage.ancestors(keyOf(connection)).includes(key);
    return holds() || introduce(replica, connection).then(holds, () => false);
  }
}
