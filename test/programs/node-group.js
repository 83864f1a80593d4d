// Runs several library nodes in one process, for fleets too large for a process each. It takes orders over IPC.
import { LeylineNode } from '../../dist/index.js';

// As `leyline serve` does: libp2p throws and catches an error for each frame.
Error.stackTraceLimit = 0;

const nodes = [];
const orders = {
  async start(options, name) {
    const node = new LeylineNode({ listen: ['127.0.0.1:0'], mdns: false, ...options });
    await node.start();
    await node.registerService({ name });
    nodes.push(node);
    return node.multiaddrs[0];
  },
  register: (name) => nodes[0].registerService({ name }),
  views: () =>
    nodes.map((node) =>
      node
        .getServiceRegistry()
        .getAll()
        .map(({ name }) => name)
        .join(),
    ),
};

process.on('disconnect', () => process.exit());
process.on('message', async ({ id, command, args }) => process.send({ id, result: await orders[command](...args) }));
process.send({ id: 0 });
