// What must hold throughout a run, whatever faults it has.

const WITHDRAWN = ['unregistered', 'stopped', 'restarted'];
/** As docs/protocol.md states: time for a dial and a retry, and at each hop for a notice and a liar's turn. */
export const statedDelay = (hops) => 7000 + 3000 * hops;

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

  /** Gives a test of whether one has been there for some time. */
  update(time, present) {
    this.#since = new Map(present.map((each) => [each, this.#since.get(each) ?? time]));
    return (each, delay) => time - this.#since.get(each) >= delay;
  }
}

/**
 * Fails if a node that does not say that it is cut off lacks a service, though a path of sound nodes has led to its
 * provider for the stated delay. A node whose clock has been stepped is not sound. Gives a count of services checked.
 */
export function guardAgainstShortAnswers(world, nodes) {
  const [hopAges, serviceAges] = [new Ages(), new Ages()];
  const hop = (a, b) =>
    [a, b]
      .map(({ replica }) => replica.publisher.incarnation)
      .sort()
      .join();
  const tally = { checked: 0 };
  const check = () => {
    world.after(250, check);
    const sound = nodes.filter((node) => node.running && !node.paused && !node.isStopping && !node.wasClockStepped);
    const open = sound.flatMap((a) =>
      a.peers.filter((b) => sound.includes(b) && world.canReach(a, b)).map((b) => hop(a, b)),
    );
    const isOldHop = hopAges.update(world.time, open);
    const offers = new Map(sound.map((node) => [node, node.advertised.map(({ id }) => id)]));
    const isOldService = serviceAges.update(world.time, [...offers.values()].flat());
    const dueWithin = (node, hops) => {
      const delay = statedDelay(hops);
      let reached = [node];
      for (let step = 0; step < hops; step++)
        reached = sound.filter((b) => reached.some((a) => a === b || isOldHop(hop(a, b), delay)));
      return reached.flatMap((each) => (each === node ? [] : offers.get(each))).filter((id) => isOldService(id, delay));
    };
    if (!open.some((each) => isOldHop(each, statedDelay(1)))) return;
    for (const node of sound.filter(({ replica }) => !replica.isCutOff)) {
      const shown = new Set(node.registry.find({}).map(({ id }) => id));
      const due = [...new Set(nodes.slice(1).flatMap((_, index) => dueWithin(node, index + 1)))];
      const lacked = due.filter((id) => !shown.has(id));
      if (lacked.length > 0)
        throw new Error(`at ${world.time} ms node ${node.index} lacks ${lacked}, and gives no doubt`);
      tally.checked += due.length;
    }
  };
  check();
  return tally;
}
