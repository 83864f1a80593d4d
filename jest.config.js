const shared = {
  transform: { '\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } }] },
  extensionsToTreatAsEsm: ['.ts'],
  // The source names its own modules by the .js that they would compile to.
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  setupFilesAfterEnv: ['<rootDir>/test/support/clean-up.ts'],
};

export default {
  testTimeout: 60_000,
  // libp2p leaves a one-second timer behind when it stops.
  openHandlesTimeout: 3000,
  workerGracefulExitTimeout: 3000,
  // Most tests wait on other processes, so more workers than cores still helps.
  maxWorkers: 3,
  projects: [
    {
      ...shared,
      displayName: 'quick',
      testMatch: ['<rootDir>/test/**/*.test.ts'],
      testPathIgnorePatterns: ['/test/scenarios/', '/test/system/'],
    },
    { ...shared, displayName: 'scenarios', testMatch: ['<rootDir>/test/scenarios/**/*.test.ts'] },
    { ...shared, displayName: 'system', testMatch: ['<rootDir>/test/system/**/*.test.ts'] },
  ],
};
