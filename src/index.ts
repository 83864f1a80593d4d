export { LeylineError, type ErrorCode } from './util/errors.js';
export type * from './model/types.js';
export { LeylineNode } from './library/leyline-node.js';
