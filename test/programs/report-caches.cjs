// Preloaded into the CLI: says on stderr whether V8 took each bundle's code cache.
const { basename } = require('node:path');
const vm = require('node:vm');

vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    process.stderr.write(`${basename(options.filename)} ${this.cachedDataRejected ? 'compiled' : 'cached'}\n`);
  }
};
