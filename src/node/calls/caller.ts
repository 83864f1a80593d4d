import { setTimeout as sleep } from 'node:timers/promises';
import type { ServiceQuery } from '../../model/types.js';
import type { Held } from '../../registry/holding.js';
import type { Call } from '../../tunnel/call.js';
import { MOST_WORDS, nearMiss } from '../../util/near-miss.js';
import { CallError, reasonOf, type Reason } from '../../tunnel/errors.js';
import { sessionWithin } from '../../tunnel/local.js';
import type { Session } from '../../tunnel/session.js';
import { SECOND } from '../../util/duration.js';
import { LeylineError, messageOf } from '../../util/errors.js';
import { printable, quote, shortKey } from '../../util/text.js';
import { known, lookUp, type Answer } from '../lookup.js';
import type { Source } from '../node.js';
import type { Provider } from './provider.js';

/** How long a provider may be silent before it answers: more than it takes to give up on its backend. */
const ANSWER_DEADLINE = 5 * SECOND;
/** Long enough for a provider's node to restart. */
const RETRY_FOR = 5 * SECOND;
const RETRY_PAUSE = 100;
/** An instance that has failed is tried last for this long. */
const AVOID_FOR = 10 * SECOND;

/** These say nothing of the instance, only that its node was not reached. */
const UNREACHED: Reason[] = ['no-route', 'lost', 'stopping'];
/** These pass by themselves: the node comes back, or its withdrawal arrives. */
const PASSING: Reason[] = [...UNREACHED, 'unavailable', 'not-exposed'];

export interface CallOptions {
  /** How long to wait for there to be an instance. */
  wait?: number;
  signal?: AbortSignal;
}

interface Failure {
  held: Held;
  error: unknown;
}

const isAmong =
  (reasons: Reason[]) =>
  ({ error }: Failure): boolean =>
    reasons.includes(reasonOf(error));

/** Calls services by name: each connection goes to an instance at random, and on to the next if that one fails. */
export class Caller {
  readonly #failedAt = new WeakMap<Held, number>();
  #own?: Session;

  /** @param provider takes calls to this node's own services. */
  constructor(
    private readonly source: Source,
    private readonly provider?: Provider,
  ) {}

  /** The instances that take calls. Throws if there is none. */
  async find(given: ServiceQuery, { wait, signal }: CallOptions = {}): Promise<Held[]> {
    const { home } = this.source;
    const query = { ...home.withProviderKey(given), exact: true, exposed: true };
    const atHand = home.registry.find(query);
    if (atHand.length > 0) return atHand;
    const found = known(await this.#lookUp(query, { wait: wait || undefined, signal }));
    if (found.length > 0) return found;
    const name = quote(query.name ?? '');
    if (home.registry.find({ ...query, exposed: false, limit: 1 }).length > 0)
      throw new LeylineError(
        'refused',
        `${name} is not exposed`,
        'Its provider can register it with --expose or --expose-cmd, and --allow.',
      );
    const exposed = await home.registry.findInSlices({ exposed: true, limit: MOST_WORDS });
    const meant = nearMiss(
      query.name ?? '',
      exposed.map((held) => held.name),
    );
    throw new LeylineError(
      'not-met',
      `no service named ${name} matches`,
      meant ? `Did you mean ${quote(meant)}?` : 'To see what is hidden, and why: leyline discover --explain',
    );
  }

  /** Resolves once an instance has accepted. No byte has been sent by then, so trying another is always safe. */
  async open(query: ServiceQuery, { wait = 0, signal }: CallOptions = {}): Promise<Call> {
    const started = performance.now();
    const elapsed = (): number => performance.now() - started;
    for (;;) {
      const failures: Failure[] = [];
      for (const held of this.#inOrder(await this.find(query, { wait: Math.max(0, wait - elapsed()), signal }))) {
        signal?.throwIfAborted();
        if (failures.filter(isAmong(UNREACHED)).some((each) => each.held.holding === held.holding)) continue;
        try {
          const session = await this.#sessionTo(held.providerPubkey);
          return await session.open(held.id, ANSWER_DEADLINE);
        } catch (error) {
          this.#failedAt.set(held, performance.now());
          failures.push({ held, error });
        }
      }
      if (!failures.some(isAmong(PASSING)) || elapsed() >= Math.max(wait, RETRY_FOR)) throw this.#refusal(failures);
      await sleep(RETRY_PAUSE + elapsed() / 10, undefined, { signal });
    }
  }

  stop(): void {
    this.#own?.close(new CallError('stopping'));
  }

  /** A command's own client starts with nothing, so its "none" counts only once it has all that its peers hold. */
  async #lookUp(query: ServiceQuery, options: CallOptions): Promise<Answer> {
    const { peering } = this.source;
    const answer = await lookUp(this.source, query, options);
    if (answer.found.length > 0 || peering.replica.role === 'serve') return answer;
    await peering.caughtUp();
    return lookUp(this.source, query, { signal: options.signal });
  }

  #inOrder(instances: Held[]): Held[] {
    const since = performance.now() - AVOID_FOR;
    const rank = (held: Held): number => Math.random() + Number((this.#failedAt.get(held) ?? -Infinity) > since);
    return instances
      .map((held) => ({ held, rank: rank(held) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ held }) => held);
  }

  async #sessionTo(key: string): Promise<Session> {
    const { provider, source } = this;
    if (key !== source.home.trust.self) return source.peering.network.tunnels.to(key);
    if (!provider) throw new CallError('no-route', "it is this home's own node, and must be running to take calls");
    if (!this.#own?.isFit) this.#own = sessionWithin((call, id) => provider.answer(call, id, { key }));
    return this.#own;
  }

  /** Names the failure that says most: one from an instance that would have let this key in, if there is one. */
  #refusal(failures: Failure[]): LeylineError {
    const { trust } = this.source.home;
    const { held, error } = failures.find((each) => reasonOf(each.error) !== 'not-allowed') ?? failures[0]!;
    const hints: Partial<Record<Reason, string>> = {
      'not-allowed': `The provider must trust this key, and name it or its role in --allow: ${trust.self}`,
      'backend-down': "The provider's log has the cause.",
      'no-route': 'One node must be able to dial the other, or both a node that runs with --relay.',
    };
    const provider = printable(trust.labelOf(held.providerPubkey) ?? shortKey(held.providerPubkey));
    const tried = failures.length > 1 ? `, nor to ${failures.length - 1} more` : '';
    const message = `cannot connect to ${quote(held.name)} on ${provider}${tried}: ${messageOf(error)}`;
    return new LeylineError('refused', message, hints[reasonOf(error)]);
  }
}
