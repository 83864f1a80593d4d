export { LeylineError, type ErrorCode } from './model/errors.js';
export type * from './model/types.js';
export { LeylineNode } from './node/library.js';
