/** What the HTTP and DNS listeners have in common. */
import { LeylineError, messageOf } from '../model/errors.js';
import type { Held } from '../registry/holding.js';

export interface Listener {
  address: string;
  close(): Promise<void>;
}

/** A client on another host has no key, so it is a stranger to a provider that shares nothing with strangers. */
export function filterFor(clientAddress: string | undefined): ((held: Held) => boolean) | undefined {
  return /^(::1$|(::ffff:)?127\.)/.test(clientAddress ?? '') ? undefined : ({ holding }) => !holding.presence?.private;
}

export function cannotListen(flag: string, address: string, error: unknown): LeylineError {
  return new LeylineError(
    'failed',
    `cannot listen on ${address}: ${messageOf(error)}`,
    `Choose another address for ${flag}.`,
  );
}
