import { LIMITS } from '../../model/limits.js';
import { withheldNote, withheldNoteId, type WithheldFacts } from '../../model/withheld-note.js';
import type { Registry } from '../../registry/registry.js';
import type { Publisher } from '../../sync/publisher.js';
import { locate } from './locate.js';
import type { Registration } from './registrations.js';

interface Told {
  facts: WithheldFacts;
  /** The note's slot, which is a new one if the publisher had to retire the first. */
  slot: string;
}

function reasonOf({ drained, monitor }: Registration): WithheldFacts['reason'] | undefined {
  if (drained !== undefined) return 'drained';
  return monitor?.state === 'failing' ? 'failing-check' : undefined;
}

/** Tells those who may read this provider which of its services are drained or failing, and why. */
export class Withholding {
  readonly #told = new Map<Registration, Told>();

  constructor(
    private readonly registry: Registry,
    private readonly publisher: Publisher,
  ) {
    publisher.on('reissued', (oldSlot, newSlot) => {
      for (const told of this.#told.values()) if (told.slot === oldSlot) told.slot = newSlot;
    });
  }

  /** Signs, changes or withdraws the note about a service, as its state now calls for. */
  update(registration: Registration): void {
    const reason = reasonOf(registration);
    if (!reason) return this.end(registration);
    const told = this.#told.get(registration);
    if (!told && this.#told.size >= LIMITS.providerWithheld) return;
    const { id, service, drainedAt } = registration;
    const { name, tags, description, instance } = service;
    const { metadata } = locate(service, this.publisher.addresses, this.registry.trust.self);
    const began = reason === 'drained' ? drainedAt : undefined;
    const since = told?.facts.reason === reason ? told.facts.since : (began ?? this.registry.clock.source.wall());
    const facts = {
      id,
      name,
      tags,
      description,
      metadata,
      instance,
      reason,
      since,
      detail: this.#detailOf(registration),
    };
    if (JSON.stringify(facts) === JSON.stringify(told?.facts)) return;
    const slot = told?.slot ?? withheldNoteId(id);
    this.#told.set(registration, { facts, slot });
    this.publisher.offer(slot, { ...withheldNote(facts), private: this.#isPrivate });
  }

  end(registration: Registration): void {
    const told = this.#told.get(registration);
    if (!told) return;
    this.#told.delete(registration);
    this.publisher.withdraw(told.slot, withheldNote(told.facts).ttl, 'unregistered');
  }

  /** Where strangers are expected to read, they are told less. Elsewhere the note is kept from them. */
  get #isPrivate(): boolean {
    const { trust, holdings } = this.registry;
    return trust.isInFleet || holdings.get(trust.self)?.presence?.private === true;
  }

  #detailOf({ drained, monitor }: Registration): string | undefined {
    if (drained !== undefined) return drained;
    const { detail, summary = detail } = monitor?.lastFailure ?? {};
    return this.#isPrivate ? detail : summary;
  }
}
