import { COST } from './budget.js';
import type { SyncContext } from './context.js';
import { credentialSum, openingFor, sendAllCredentials, sendCredentials } from './credential-exchange.js';
import type { Parts } from './dispatch.js';
import { Link, type Wire } from './link.js';
import { Outbox } from './outbox.js';
import type { Publisher } from './publisher.js';

/** What is said as a link opens, and said again when its peer comes to be trusted more or less. */
export class Handshake {
  constructor(
    private readonly context: SyncContext,
    private readonly parts: Parts & { publisher: Publisher; random: () => number },
  ) {}

  open(wire: Wire): Link {
    const { registry, share, role } = this.context;
    const { trust, clock } = registry;
    const { feed, publisher, twins, random } = this.parts;
    const outbox = new Outbox({
      now: () => clock.now(),
      random,
      mayRead: (holding) => feed.mayRead(link, holding),
      isTrusted: () => link.trusted,
      wake: wire.wake,
    });
    const link: Link = new Link(wire, outbox, this.context);
    link.reviewTrust();
    sendCredentials(link, openingFor(trust, share, link.key, link.outbound));
    outbox.urgent({
      kind: 'hello',
      run: publisher.incarnation,
      running: role === 'serve',
      time: clock.source.wall(),
      credentials: credentialSum(trust),
      holder: twins.holderFor(link),
      round: this.context.startRound,
      ...(wire.outbound && role === 'serve' && { addresses: publisher.addresses, referable: wire.referable }),
    });
    void link.barrier();
    return link;
  }

  /** If both ends dialled at once, the link to close. Each keeps the stream that the lower key opened. */
  spareOf(link: Link): Link | undefined {
    const { openLinks, registry } = this.context;
    const other = openLinks.find(
      (each) => each !== link && each.key === link.key && each.hello?.run === link.hello?.run,
    );
    const preferred = (each: Link): boolean => each.outbound === registry.trust.self < each.key;
    return other?.state === 'live' && preferred(other) && !preferred(link) ? link : other;
  }

  /** Tells a peer that has said hello what this node holds. */
  answer(link: Link): void {
    const { registry, budgets } = this.context;
    const { routes, feed, twins } = this.parts;
    if (link.hello?.credentials !== credentialSum(registry.trust)) sendAllCredentials(this.context, link);
    budgets.charge(link.key, registry.holdings.size * COST.item);
    twins.greeted(link);
    routes.offerAll(link);
    if (link.isNode) feed.echo(link);
  }

  reviewTrust(): void {
    const { routes, intake } = this.parts;
    for (const link of this.context.openLinks) {
      const { trusted: wasTrusted, isShutOut: wasShutOut, mayRelay } = link;
      link.reviewTrust();
      if (link.mayRelay !== mayRelay) intake.reconsider(link);
      if ((wasTrusted && !link.trusted) || (link.isShutOut && !wasShutOut)) routes.retractAll(link);
      const readsMore = (link.trusted && !wasTrusted) || (wasShutOut && !link.isShutOut);
      if (!readsMore) continue;
      sendAllCredentials(this.context, link);
      routes.offerAll(link);
    }
  }
}
