import type { ServiceDescriptor } from './types.js';

/** An ID is unique only within its provider. */
export function keyOfService({ providerPubkey, id }: ServiceDescriptor): string {
  return providerPubkey + id;
}

/** All that a descriptor says, apart from what a renewal changes. */
export function contentOf(service: ServiceDescriptor): string {
  return JSON.stringify({ ...service, advertisedAt: undefined, signature: undefined });
}
