/**
 * `{ ...base, ...more }`, for objects that are made in great numbers. On Node 20 a spread that is followed by a new
 * field gives each result a shape of its own, which takes 200 bytes and slows all code that reads it.
 */
export function extend<Base extends object, More extends object>(base: Base, more: More): Base & More {
  return Object.assign({}, base, more);
}
