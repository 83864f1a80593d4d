/** libp2p calls `Promise.withResolvers`, which Node 20 lacks. Import this before it. */
Promise.withResolvers ??= <T>(): PromiseWithResolvers<T> => {
  const resolvers = {} as PromiseWithResolvers<T>;
  resolvers.promise = new Promise<T>((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};
