// Preloaded into a node: as it exits, it names whatever has been added to the prototypes that all data inherits from.
const keys = () => [Object, Array, String, Function].flatMap(({ prototype }) => Reflect.ownKeys(prototype));
const before = keys();
process.on('exit', () => {
  const added = keys().filter((key) => !before.includes(key));
  require('node:fs').writeSync(2, `added to prototypes: [${added.map(String)}]\n`);
});
