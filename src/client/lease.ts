import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HomePaths } from '../home/paths.js';
import { messageOf } from '../util/errors.js';
import { callNode, isGone, linesOf, send } from './socket.js';

const RETRY_MS = 200;

/**
 * Keeps a service advertised until `end`, through restarts of the node. The node holds the service only while our
 * connection is open, so it is withdrawn even if this process is killed.
 */
export class Lease {
  #isWanted = true;
  /** What the node last said of the service, for the next run to go on from. */
  #state: Record<string, string> = {};
  #response?: IncomingMessage;
  #ended?: Promise<void>;
  /** What has been said to be wrong, so that it is said once. */
  #trouble?: string;

  constructor(
    private readonly paths: HomePaths,
    private readonly service: object,
    private readonly note: (text: string) => void,
  ) {
    void this.#keep();
  }

  /** Resolves once peers have heard. */
  end(): Promise<void> {
    this.#isWanted = false;
    this.#ended ??= this.#withdraw();
    return this.#ended;
  }

  async #withdraw(): Promise<void> {
    // Closing the connection would withdraw it too, but would not wait.
    const { id } = this.#state;
    if (id) await callNode(this.paths, 'unregister', { service: id }).catch(() => undefined);
    this.#response?.destroy();
  }

  async #keep(): Promise<void> {
    while (this.#isWanted) {
      const trouble = await this.#hold().then(
        () => 'The node has stopped. The service will be advertised again when it is back.',
        (error: unknown) => `The service is not advertised: ${messageOf(error)}`,
      );
      if (this.#isWanted && trouble !== this.#trouble) this.note(trouble);
      this.#trouble = trouble;
      await sleep(RETRY_MS);
    }
  }

  /** Resolves when the node has gone, or at once if there is none. */
  async #hold(): Promise<void> {
    const path = `/v1/lease?${new URLSearchParams(this.#state).toString()}`;
    const body = JSON.stringify(this.service);
    const response = await send(this.paths, { method: 'POST', path, body, endless: true });
    if (!response || !this.#isWanted) return void response?.destroy();
    this.#response = response;
    if (this.#trouble) this.note('The node has taken the service again.');
    this.#trouble = undefined;
    try {
      for await (const lines of linesOf(response)) for (const line of lines) this.#take(line);
    } catch (error) {
      if (!isGone(error)) throw error;
    }
  }

  #take(line: string): void {
    const state = JSON.parse(line) as Record<string, string> | null;
    this.#state = state ?? {};
    if (state || !this.#isWanted) return;
    this.#isWanted = false;
    this.note('The service has been unregistered. The command runs on.');
  }
}
