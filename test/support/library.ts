import { createRequire } from 'node:module';
import { join } from 'node:path';
import { BUILD } from './cli.js';
import { later } from './dispose.js';

export const { LeylineNode } = createRequire(import.meta.url)(join(BUILD, 'dist/index.cjs'));

export async function startNode(options = {}) {
  const node = new LeylineNode({ listen: ['/ip4/127.0.0.1/tcp/0'], mdns: false, ...options });
  later(() => node.stop());
  await node.start();
  return node;
}

export async function names(node, query) {
  return (await node.discoverServices(query)).map(({ name }) => name);
}

/** Reads a watch up to its `synced`, and gives a function that resolves to each later event as `type name reason`. */
export async function watching(node, query) {
  const events = node.watchServices(query);
  while ((await events.next()).value.type !== 'synced');
  return async () => {
    const { type, service, reason } = (await events.next()).value;
    return [type, service.name, reason].filter(Boolean).join(' ');
  };
}
