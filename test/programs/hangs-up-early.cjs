// Preloaded into `serve`: sends it SIGHUP as it begins to load the node's code, the first to need node:crypto.
const Module = require('node:module');

const { require: load } = Module.prototype;
Module.prototype.require = function (id) {
  if (id === 'node:crypto') {
    Module.prototype.require = load;
    process.stderr.write('hanging up\n');
    process.kill(process.pid, 'SIGHUP');
  }
  return load.call(this, id);
};
