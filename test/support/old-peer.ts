import { Signer } from './signer.js';
import { startWorker } from './worker.js';

/** Starts the js-libp2p 2 test peer, in a process of its own. */
export async function startOldPeer(signer = new Signer()) {
  const { ask } = await startWorker('libp2p-2-peer.js', [signer.privateKey + signer.key]);
  return {
    signer,
    ask,
    key: signer.key,
    address: await ask('address'),
    advertise: (address, ...descriptors) =>
      ask(
        'exchange',
        address,
        descriptors.map((descriptor) => ({
          kind: 'advertisement',
          descriptor,
          senderPeerId: signer.peerId,
          timestamp: Date.now(),
        })),
      ),
    query: async (address, query = {}) =>
      (
        await ask('exchange', address, [
          { kind: 'query', query, requestId: 'r1', senderPeerId: signer.peerId, timestamp: Date.now() },
        ])
      ).flatMap(({ result }) => result?.services ?? []),
  };
}
