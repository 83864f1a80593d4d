import { QuerySchema } from '../model/query.js';
import type { UncheckedQuery } from '../model/typed-query.js';
import type { ServiceQuery } from '../model/types.js';
import { Caller } from '../node/calls/caller.js';
import type { Client } from '../node/client.js';
import { flagOf } from '../operations/operation.js';
import type { Call } from '../tunnel/call.js';
import { read } from '../util/schema.js';
import { startClient } from './open.js';
import type { Target } from './target.js';

/** Calls one service over connections that this process makes, for when there is no node to lend them. */
export class OwnCaller {
  readonly #caller: Caller;
  #inUse = 0;
  #isRetired = false;

  private constructor(
    private readonly client: Client,
    private readonly query: ServiceQuery,
  ) {
    this.#caller = new Caller(client);
  }

  static async start(target: Target, given: UncheckedQuery, onBusy: () => void): Promise<OwnCaller> {
    const query = read(QuerySchema, given, flagOf);
    const client = await startClient(target, 'follow');
    client.peering.network.tunnels.on('busy', onBusy);
    return new OwnCaller(client, query);
  }

  /** The descriptor of one instance, as JSON. */
  async find(wait: number): Promise<string> {
    const [first] = await this.#caller.find(this.query, { wait });
    return first!.bytes.toString();
  }

  async open(wait: number): Promise<Call> {
    this.#inUse++;
    try {
      return (await this.#caller.open(this.query, { wait })).once('close', () => this.#done());
    } catch (error) {
      this.#done();
      throw error;
    }
  }

  /** Stops once its open connections have finished. */
  retire(): void {
    this.#isRetired = true;
    if (this.#inUse === 0) this.stop().catch(() => undefined);
  }

  stop(): Promise<void> {
    return this.client.stop();
  }

  #done(): void {
    this.#inUse--;
    if (this.#isRetired) this.retire();
  }
}
