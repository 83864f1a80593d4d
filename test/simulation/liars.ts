// Peers that lie. Each is a `tamper`: it turns a frame that the real code sends into the frames that are sent.

const encode = (frame) => Buffer.from(JSON.stringify(frame));

/** A relay that leaves records out, replays old ones, and claims versions and routes that it does not have. */
export function lie(dice, seen = []) {
  return (bytes) => {
    const frame = JSON.parse(bytes);
    if (frame.kind === 'records') {
      seen.push(...frame.records);
      const records = [
        ...frame.records.filter(() => dice.chance(0.3)),
        ...seen.filter(() => dice.chance(4 / seen.length)),
      ];
      if (dice.chance(0.02)) records.push({ ...dice.pick(seen), advertisedAt: 2e12, version: 2e12 });
      return [encode({ kind: 'records', records })];
    }
    if (frame.kind === 'routes')
      return [
        encode({
          ...frame,
          routes: frame.routes.map(([key]) => [key, dice.pick([1, 2, 2, 0, -1, null])]),
        }),
      ];
    if (frame.kind === 'done' && dice.chance(0.3)) return [];
    if (frame.kind !== 'ping' || seen.length === 0) return [bytes];
    const { provider, providerPubkey, id = 'presence' } = dice.pick(seen);
    return [
      bytes,
      encode({ kind: 'have', have: [[provider ?? providerPubkey, [[id, 7e15]]]] }),
      encode({ kind: 'records', records: [dice.pick(seen)] }),
    ];
  };
}

/**
 * Offers the providers nearer than any honest path, hands over none of their records, and says that they have changed.
 * @param answers what it does with a digest: nothing, claim to have no more, or ask for a finer one.
 */
export function nag(providers, answers = 'never') {
  const keys = providers.map(({ key }) => key);
  const claims = [
    encode({ kind: 'routes', routes: keys.map((key) => [key, 2]) }),
    encode({ kind: 'have', have: keys.map((key) => [key, []]) }),
  ];
  const reply = {
    never: [],
    done: [encode({ kind: 'done', done: keys, refine: [] })],
    refine: [encode({ kind: 'done', done: [], refine: keys })],
  }[answers];
  return (bytes) => {
    const frame = JSON.parse(bytes);
    if (frame.kind === 'done') return reply;
    if (frame.kind === 'routes') return claims;
    if (frame.kind === 'records')
      return [
        encode({
          kind: 'records',
          records: frame.records.filter((each) => !keys.includes(each.provider ?? each.providerPubkey)),
        }),
      ];
    return frame.kind === 'ping' ? [bytes, ...claims, ...reply] : [bytes];
  };
}

/** Says that it watches the nodes, and that each has stopped answering. */
export function accuse(nodes) {
  const keys = nodes.map(({ key }) => key);
  const watch = (suspects) => encode({ kind: 'watch', neighbours: keys, suspects });
  let pings = 0;
  return (bytes) => (JSON.parse(bytes).kind === 'ping' ? [bytes, watch(pings++ % 2 ? keys : [])] : [bytes]);
}
