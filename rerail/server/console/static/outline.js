// A run's steps as a tree, with repeats folded into counted cycles. Steps are known by their index in the journal,
// since a restarted agent may use a number twice.

const LONGEST_CYCLE = 12;
const SHORTEST_FOLD = 3;
const DEEPEST = 6;

/** Returns `find(number, fits)`: the index of the latest step with that number whose index fits. */
export function finder(steps) {
  const places = Map.groupBy(steps.keys(), (index) => steps[index].step);
  return (number, fits = () => true) => places.get(number)?.findLast(fits);
}

/** Rows of `{ indexes, depth, period }`, each step's children under it. `period` is 0 on a lone step. */
export function outline(steps) {
  const find = finder(steps);
  const earlier = (number, index) => find(number, (other) => other < index);
  const order = tree(steps.map((step, index) => earlier(step.parent_step, index)));
  const kinds = [];
  for (const [index, step] of steps.entries()) kinds.push(kinds[earlier(step.repeat_of, index)] ?? kind(step, index));

  /** How far the steps from `start` go on repeating with this period. Remarks between calls may vary. */
  function reach(start, period) {
    const round = order.slice(start, start + period);
    const acts = round.some(({ index }) => !isRemark(steps[index]));
    const same = (a, b) => kinds[a] === kinds[b] || (acts && isAside(steps[a]) && isAside(steps[b]));
    let end = start + period;
    for (; end < order.length; end++) {
      const [one, other] = [order[end], order[end - period]];
      if (one.depth !== other.depth || !same(one.index, other.index)) break;
    }
    const length = end - start;
    return length < 2 * period ? 0 : length - (acts ? length % period : 0);
  }

  const rows = [];
  for (let start = 0; start < order.length;) {
    let [length, period] = [1, 0];
    for (let tried = 1; tried <= LONGEST_CYCLE; tried++) {
      const covered = reach(start, tried);
      if (covered >= SHORTEST_FOLD && covered > length) [length, period] = [covered, tried];
    }
    const members = order.slice(start, start + length);
    rows.push({ indexes: members.map(({ index }) => index), depth: members[0].depth, period });
    start += length;
  }
  return rows;
}

const isRemark = (step) => ["thought", "message", "handoff"].includes(step.type);
const isAside = (step) => step.type === "thought" || (step.type === "message" && step.role !== "user");

/** Whether calls repeat is the worker's judgement: two previews can match where the whole results differ. */
function kind(step, index) {
  const text = step.blocked_by ? step.args : isRemark(step) && step.role !== "user" ? step.content : null;
  if (text == null || text.endsWith("…")) return index;
  return JSON.stringify([step.type, step.actor, step.to, step.tool, text]);
}

/** Depth-first order. A chain of only children is a sequence, so it is not indented further. */
function tree(parents) {
  const children = Map.groupBy(parents.keys(), (index) => parents[index]);
  const order = [];
  const pending = (children.get(undefined) ?? []).map((index) => ({ index, depth: 0 })).reverse();
  while (pending.length) {
    const node = pending.pop();
    order.push(node);
    const below = children.get(node.index) ?? [];
    const only = below.length === 1;
    const depth = Math.min(node.depth + (only && node.only ? 0 : 1), DEEPEST);
    for (const index of below.toReversed()) pending.push({ index, depth, only });
  }
  return order;
}
