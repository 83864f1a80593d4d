import { measureFleet } from '../test/simulation/scale.js';
import { figure, printTable, progress } from './measure.js';

/** The real sync code at growing sizes, on a simulated network. The largest takes 25 minutes and 8 GiB. */
export async function simulate(sizes = '16,100,1000') {
  const rows = [];
  for (const size of sizes.split(',').map(Number)) {
    progress(`${size} simulated nodes`);
    const { hubBytesPerJoin, mostHops, copiesPerNode, meanLinks, mostLinks, idleBytesPerSecond, bytesPerChange } =
      await measureFleet(size, progress);
    rows.push([
      figure(size),
      figure(hubBytesPerJoin, 'B'),
      mostHops,
      copiesPerNode.toFixed(2),
      `${meanLinks.toFixed(1)} / ${mostLinks}`,
      figure(idleBytesPerSecond, 'B/s'),
      figure(bytesPerChange, 'B'),
    ]);
  }
  printTable(
    [
      'Nodes',
      'First node, traffic per join',
      'Most hops',
      'Copies per node',
      'Links, mean / most',
      'Idle traffic per node',
      'Traffic per change per node',
    ],
    rows,
  );
}
