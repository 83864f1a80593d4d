import { Postings } from '../../registry/postings.js';
import { inSlices } from '../../util/slices.js';
import { dnsLabel } from '../../util/text.js';
import type { Registration } from './registrations.js';

/** The services that a starting node has yet to advertise. Signing very many takes seconds, so one can go ahead. */
export class StartQueue {
  /** By DNS label, which all the ways of asking for one name have in common. */
  readonly #waiting = new Postings<Registration>();
  readonly #filled: Promise<void>;

  constructor(
    registrations: Registration[],
    private readonly start: (registration: Registration) => void,
  ) {
    this.#filled = inSlices(registrations, (each) => this.#waiting.add(dnsLabel(each.service.name), each));
  }

  async startAll(): Promise<void> {
    await this.#filled;
    await this.#startLabelled(this.#waiting.terms());
  }

  /** Resolves once every service with one of these names has been started. */
  async startNamed(names: string[]): Promise<void> {
    await this.#filled;
    await this.#startLabelled(names.map(dnsLabel));
  }

  #startLabelled(labels: Iterable<string>): Promise<void> {
    return inSlices(this.#take(labels), this.start);
  }

  *#take(labels: Iterable<string>): Generator<Registration> {
    for (const label of labels)
      for (const registration of this.#waiting.get(label))
        if (this.#waiting.delete(label, registration)) yield registration;
  }
}
