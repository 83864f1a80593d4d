import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Credential } from './credentials.js';
import type { Trust } from './trust.js';
import { inOrderOfRelevance } from './wire.js';

/** As `Trust.learn`, for any number: it lets the event loop run between frames' worth. */
export async function learnInSlices(trust: Trust, credentials: Credential[]): Promise<boolean> {
  const parts = inOrderOfRelevance(credentials);
  for (const [index, part] of parts.entries()) {
    if (index > 0) await nextTurn();
    if (!trust.learn(part, index < parts.length - 1)) return false;
  }
  return true;
}
