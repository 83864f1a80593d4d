import { unpack } from '../trust/wire.js';
import { COST } from './budget.js';
import type { ClockSteps } from './clock-steps.js';
import type { SyncContext } from './context.js';
import { refuseForger, sendAllCredentials } from './credential-exchange.js';
import type { Feed } from './feed.js';
import type { Frame } from './frames.js';
import type { Heartbeat } from './heartbeat.js';
import type { Intake } from './intake.js';
import type { Link } from './link.js';
import type { Routes } from './routes.js';
import type { Twins } from './twins.js';

/** The parts of a replica that frames are for. */
export interface Parts {
  routes: Routes;
  feed: Feed;
  intake: Intake;
  twins: Twins;
  heartbeat: Heartbeat;
  clockSteps: ClockSteps;
}

type PlainFrame = Exclude<Frame, { kind: 'hello' | 'records' | 'claim' }>;

/** Hands a frame that needs no waiting to the part that it is for, and charges its sender for the work. */
export function dispatch(
  context: SyncContext & { close(link: Link, reason: string): void },
  { routes, feed, intake, twins, heartbeat, clockSteps }: Parts,
  link: Link,
  frame: PlainFrame,
): void {
  const { trust, holdings } = context.registry;
  const charge = (items: number): void => context.budgets.charge(link.key, items * COST.item);
  switch (frame.kind) {
    case 'ping':
      if (link.pulse.isOwed) heartbeat.ping(link);
      return clockSteps.compare(frame.time);
    case 'watch':
      if (!link.isWitness || frame.suspects.length === 0) return;
      charge(holdings.size);
      return context.schedule.tickWithin(0);
    case 'credentials':
      charge(frame.credentials.length + (frame.extended?.length ?? 0));
      return refuseForger(trust, link.key, trust.learn(unpack(frame), frame.more));
    case 'ask':
      return sendAllCredentials(context, link);
    case 'routes':
      charge(frame.routes.length);
      return intake.takeOffers(link, frame);
    case 'follow':
      return feed.setFollows(link, frame);
    case 'digest':
      return feed.answer(link, frame);
    case 'done':
      return intake.takeDone(link, frame);
    case 'have':
      return intake.takeNotices(link, frame);
    case 'vacant':
      return twins.release(link);
    case 'barrier':
      return link.answerBarrier();
    case 'ack':
      // The first one ends a start, which cannot wait for the next tick to learn what it does not see.
      if (link.mayRelay && !link.introduced) context.blindSpots.reviewRelays();
      return link.acknowledge(frame);
    case 'full':
      charge(routes.activeCount);
      if (link.referral || !routes.dependsOn(link)) context.close(link, 'it has enough links');
  }
}
