import type { Network } from '../net/network.js';
import type { Role } from '../sync/context.js';
import { Mesh } from '../sync/mesh.js';
import { handOver, type Delivery } from './delivery.js';
import type { Home } from './home.js';
import { recallPeers } from './memory.js';
import type { Node, Peers } from './node.js';
import { Peering, dialOnly } from './peering.js';
import { firstFailure } from './services/checks/run.js';
import type { Registration } from './services/registrations.js';

/** A home whose node is not running. A change is saved, and peers hear of it at the next start or by `deliver`. */
export class StoppedNode implements Node {
  readonly listening = [];

  constructor(readonly home: Home) {}

  get addresses(): string[] {
    const { registry, trust } = this.home;
    return registry.holding(trust.self).presence?.multiaddrs ?? [];
  }

  get peers(): Peers {
    const { store, registry, settings } = this.home;
    const mesh = new Mesh(this.home.replicate('ask'), Math.random);
    recallPeers(store, registry, mesh);
    mesh.configure(settings.peers);
    return { contacts: mesh.contacts, links: [], discoveryKeys: [] };
  }

  async acknowledgements(): Promise<undefined> {}

  async settle(): Promise<void> {}

  /** Services that are drained or fail their check stay back. */
  async deliver(peers: string[], registrations: Registration[]): Promise<Delivery> {
    const { publisher, registrar } = this.home;
    const heldBack: string[] = [];
    publisher.disclaimNode();
    for (const { id, service, drained } of registrations.filter(({ id }) => registrar.byId.has(id))) {
      const failure = drained === undefined ? await firstFailure(service.check) : 'it is drained';
      if (failure) heldBack.push(`${service.name}: ${failure}`);
      else publisher.offer(id, service);
    }
    return this.#online('deliver', async (peering) => {
      peering.dial(peers);
      return { ...(await handOver(peering, peers, registrations)), heldBack };
    });
  }

  withNetwork<T>(work: (network: Network) => Promise<T>): Promise<T> {
    return this.#online('ask', ({ network }) => work(network));
  }

  forget(): boolean {
    return false;
  }

  async #online<T>(role: Role, work: (peering: Peering) => Promise<T>): Promise<T> {
    const peering = await Peering.start(this.home, role, dialOnly(this.home.settings, { mdns: false }));
    return work(peering).finally(() => peering.stop());
  }
}
