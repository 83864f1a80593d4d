/** The answers that clients have yet to read share one budget. When it is full, the one idle longest gives way. */
import type { ServerResponse } from 'node:http';
import { LIMITS } from '../model/limits.js';

/** Each with what it holds. The one that was last written to is last. */
const unsent = new Map<ServerResponse, number>();
let total = 0;

function release(response: ServerResponse): void {
  total -= unsent.get(response) ?? 0;
  unsent.delete(response);
}

/** Says how much an answer now holds in memory. The charge ends when its response closes. */
export function charge(response: ServerResponse, bytes: number): void {
  if (response.destroyed) return;
  if (!unsent.has(response)) response.once('close', () => release(response));
  release(response);
  unsent.set(response, bytes);
  total += bytes;
  for (const idlest of unsent.keys()) {
    if (total <= LIMITS.unsentBytes || idlest === response) return;
    release(idlest);
    idlest.destroy();
  }
}
