// What must hold throughout a run, whatever faults it has.

const WITHDRAWN = ['unregistered', 'stopped', 'restarted'];
/** The delay that docs/protocol.md states: a dial's deadline and a retry, and then a liar's turn on the way. */
export const STATED_DELAY = 10_000;

/** Fails if the node shows a descriptor that is no newer than a withdrawal or an update that it has seen. */
export function guardAgainstRevival(node) {
  const { registry, retired } = node;
  registry.on('stored', ({ key }, { slot, version, bytes }) => {
    if (JSON.parse(bytes).kind === 'withdrawal')
      retired.set(key + slot, Math.max(version, retired.get(key + slot) ?? 0));
  });
  registry.on('change', (before, after, reason) => {
    if (after && after.version <= (retired.get(after.providerPubkey + after.id) ?? 0))
      throw new Error(`node ${node.index} revived ${after.name}`);
    // A floor can come down again after the clock was wrong, so only those set by a true clock are held to this.
    const isFinal = after || reason === 'unregistered' || (WITHDRAWN.includes(reason) && !node.world.clocksStepped);
    if (before && isFinal && before.providerPubkey !== node.key)
      retired.set(before.providerPubkey + before.id, before.version);
  });
}

/** Follows since when each thing in a changing list has been there. */
class Ages {
  #since = new Map();

  /** Gives those that have been there for the stated delay. */
  old(time, present) {
    this.#since = new Map(present.map((each) => [each, this.#since.get(each) ?? time]));
    return new Set(present.filter((each) => time - this.#since.get(each) >= STATED_DELAY));
  }
}

/**
 * Fails if a node that does not say that it is cut off lacks a service, though a path of sound nodes has led to its
 * provider for the stated delay. A node whose clock has been stepped is not sound. Gives a count of services checked.
 */
export function guardAgainstShortAnswers(world, nodes) {
  const [hopAges, serviceAges, misdated] = [new Ages(), new Ages(), new Set()];
  const hop = (a, b) =>
    [a, b]
      .map(({ replica }) => replica.publisher.incarnation)
      .sort()
      .join();
  const tally = { checked: 0 };
  const check = () => {
    world.after(250, check);
    for (const node of nodes) if (node.clockError !== 0) misdated.add(node);
    const sound = nodes.filter((node) => node.running && !node.paused && !node.isStopping && !misdated.has(node));
    const open = sound.flatMap((a) =>
      a.peers.filter((b) => sound.includes(b) && world.canReach(a, b)).map((b) => hop(a, b)),
    );
    const hops = hopAges.old(world.time, open);
    const offers = new Map(sound.map((node) => [node, node.advertised.map(({ id }) => id)]));
    const settled = serviceAges.old(world.time, [...offers.values()].flat());
    if (hops.size === 0) return;
    for (const node of sound.filter(({ replica }) => !replica.isCutOff)) {
      const reached = new Set([node]);
      for (const a of reached) for (const b of sound) if (!reached.has(b) && hops.has(hop(a, b))) reached.add(b);
      const shown = new Set(node.registry.find({}).map(({ id }) => id));
      const due = [...reached].slice(1).flatMap((provider) => offers.get(provider).filter((id) => settled.has(id)));
      const lacked = due.filter((id) => !shown.has(id));
      if (lacked.length > 0)
        throw new Error(`at ${world.time} ms node ${node.index} lacks ${lacked}, and gives no doubt`);
      tally.checked += due.length;
    }
  };
  check();
  return tally;
}
