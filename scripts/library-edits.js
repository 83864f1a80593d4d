// Three things that libp2p loads at every start, that leyline has no use for, and that no option turns off. Together
// they are a tenth of an idle node's memory. The source runs the same without these edits, as the tests run it.
import { resolve } from 'node:path';

const byCodeUnit = (code) => code.replaceAll('a.localeCompare(b)', '(a < b ? -1 : Number(a > b))');

const EDITS = {
  // Noise's default primitives compile two WebAssembly modules, even when it is given others.
  '@chainsafe/libp2p-noise/dist/src/crypto/index.js': () =>
    `export { noiseCrypto as defaultCrypto } from ${JSON.stringify(resolve('src/net/noise-crypto.ts'))};`,
  // Half a megabyte of numbers for the refresh of the routing table, which net/internals.ts turns off.
  '@libp2p/kad-dht/dist/src/routing-table/generated-prefix-list.js': () => 'export default [];',
  // These sort only so that two lists can be compared. To do so by locale loads ICU's collation tables.
  '@libp2p/peer-store/dist/src/utils/dedupe-addresses.js': byCodeUnit,
  '@libp2p/peer-store/dist/src/utils/to-peer-pb.js': byCodeUnit,
};

/** A rolldown plugin that makes the edits, and fails the build if an upgrade has left one with nothing to change. */
export function libraryEdits() {
  const unmade = new Set(Object.keys(EDITS));
  return {
    name: 'library-edits',
    transform(code, id) {
      const file = id.split('node_modules/').at(-1);
      const edited = EDITS[file]?.(code) ?? code;
      if (edited === code) return null;
      unmade.delete(file);
      return edited;
    },
    buildEnd(error) {
      if (!error && unmade.size > 0) this.error(`there is nothing to edit in ${[...unmade].join(', ')}`);
    },
  };
}
