import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

/** A folder imports only from those before it. */
const LAYERS = [
  'util',
  'model',
  'trust',
  'formats',
  'registry',
  'sync',
  'system',
  'tunnel',
  'home',
  'net',
  'node',
  'diagnosis',
  'operations',
  'library',
  'http',
  'dns',
  'mcp',
  'client',
  'daemon',
  'cli',
];
const WITHOUT_IO = ['util', 'model', 'trust', 'formats', 'registry', 'sync'];

const layerRules = LAYERS.map((layer, index) => {
  const later = LAYERS.slice(index + 1);
  const patterns = [
    later.length > 0 && {
      regex: `^(\\.\\./)+(${later.join('|')})/`,
      message: `${layer}/ may import only from ${LAYERS.slice(0, index + 1).join(', ')}.`,
    },
    layer !== 'net' && { regex: '^(libp2p$|@libp2p/|@chainsafe/)', message: 'Only net/ uses libp2p.' },
    WITHOUT_IO.includes(layer) && { regex: '^node:(fs|http|dgram|child_process)', message: `${layer}/ does no I/O.` },
  ];
  return {
    files: [`src/${layer}/**`],
    rules: { 'no-restricted-imports': ['error', { patterns: patterns.filter(Boolean) }] },
  };
});

const unused = { argsIgnorePattern: '^_', varsIgnorePattern: '^_', ignoreRestSiblings: true };

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { 'no-unused-vars': ['error', unused], eqeqeq: ['error', 'smart'] },
  },
  { files: ['test/**/*.ts'], languageOptions: { globals: globals.jest, parser: ts.parser } },
  {
    files: ['src/**/*.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', unused],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/require-await': 'off',
      '@typescript-eslint/unbound-method': 'off',
      'no-cond-assign': ['error', 'always'],
      'no-nested-ternary': 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'AssignmentExpression[left.object.name=/^(link|contact)$/]',
          message: 'A link or a contact changes only through its own methods.',
        },
      ],
    },
  },
  layerRules,
);
