// npm installs a library once for each package that needs it, wherever another version has taken the top place. In a
// bundle each copy would be loaded apart, with classes of its own that make every call on them slower.
import { readFileSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';

/** The folder of the package that a bundled file is from. */
export const packageOf = (file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file)?.[0];

/** A rolldown plugin that sends every import of one version of a package to the same folder. */
export function oneCopy() {
  const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
  const copies = Map.groupBy(Object.keys(packages), (folder) => {
    const { name = folder.split('node_modules/').at(-1), version } = packages[folder];
    return `${name}@${version}`;
  });
  const pathOf = (folder) => resolve(realpathSync('node_modules'), '..', folder);
  const firstOf = new Map(
    copies.values().flatMap(([first, ...others]) => others.map((other) => [pathOf(other), pathOf(first)])),
  );
  return {
    name: 'one-copy',
    async resolveId(source, importer, options) {
      const found = await this.resolve(source, importer, options);
      const folder = found && packageOf(found.id);
      return firstOf.has(folder) ? { ...found, id: firstOf.get(folder) + found.id.slice(folder.length) } : found;
    },
  };
}
