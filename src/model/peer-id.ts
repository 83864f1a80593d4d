import { base58btc } from 'multiformats/bases/base58';

/** An identity multihash of a protobuf Ed25519 public key: libp2p's peer-ids spec, "Peer Ids". */
const PREFIX = '002408011220';

export function peerIdOf(publicKey: string): string {
  return base58btc.baseEncode(Buffer.from(PREFIX + publicKey, 'hex'));
}

/** The key inside an Ed25519 peer ID; undefined for any other text. */
export function keyOfPeerId(peerId: string): string | undefined {
  if (!/^12D3KooW[1-9A-HJ-NP-Za-km-z]{44}$/.test(peerId)) return undefined;
  const hex = Buffer.from(base58btc.baseDecode(peerId)).toString('hex');
  return hex.startsWith(PREFIX) ? hex.slice(PREFIX.length) : undefined;
}
