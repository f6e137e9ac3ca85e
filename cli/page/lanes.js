// Lays the graph out like a railway: items keep the order of the run on one axis, and take lanes across it.
// A chain of items keeps to one lane. A result with further readers also travels to them in a siding.
"use strict";

/** The stretches that are taken in one lane. They may touch at their ends. */
class Lane {
  #stretches = [];

  tryToTake(stretch) {
    let [low, high] = [0, this.#stretches.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#stretches[middle].to <= stretch.from) low = middle + 1;
      else high = middle;
    }
    if (low < this.#stretches.length && this.#stretches[low].from < stretch.to) return false;
    this.#stretches.splice(low, 0, stretch);
    return true;
  }
}

/** An item continues the latest of the chains whose last item it is the first to read. */
function chainsOf(items, laterReaders) {
  const chains = [];
  for (const item of items) {
    const parents = item.sources.filter((source) => laterReaders.get(source)[0] === item);
    const parent = parents.sort((a, b) => b.place - a.place)[0];
    item.chain = parent?.chain ?? chains[chains.push({ items: [], from: item.place - 0.5 }) - 1];
    item.chain.items.push(item);
  }
  // The last item's result stays in the chain's lane.
  for (const chain of chains) {
    const last = chain.items.at(-1);
    chain.to = (laterReaders.get(last).at(-1) ?? last).place + 0.5;
  }
  return chains;
}

/** Gives each item its `lane`, from 0 up, and returns their number and the edges. */
function layOut(items) {
  const laterReaders = new Map(items.map((item) => [
    item, item.readers.filter((reader) => reader.place > item.place).sort((a, b) => a.place - b.place),
  ]));
  const lanes = new Map();
  const settle = (stretch, start, direction) => {
    for (stretch.lane = start; ; stretch.lane += direction) {
      if (!lanes.has(stretch.lane)) lanes.set(stretch.lane, new Lane());
      if (lanes.get(stretch.lane).tryToTake(stretch)) return;
    }
  };

  const [trunk, ...branches] = chainsOf(items, laterReaders).sort((a, b) => b.items.length - a.items.length);
  // The shorter lie nearer, so that stretches inside one another do not cross.
  const shortestFirst = (stretches) => stretches.sort((a, b) => a.to - a.from - (b.to - b.from));
  if (trunk) settle(trunk, 0, 1);
  for (const chain of shortestFirst(branches)) settle(chain, 0, 1);

  const sidings = new Map();
  for (const [item, readers] of laterReaders) {
    if (readers.length > 1 && item !== item.chain.items.at(-1))
      sidings.set(item, { from: item.place, to: readers.at(-1).place, home: item.chain.lane });
  }
  for (const siding of shortestFirst([...sidings.values()]))
    settle(siding, siding.home, siding.home > 0 ? 1 : -1);

  const top = -most([...lanes.keys()], (lane) => -lane);
  for (const item of items) item.lane = item.chain.lane - top;
  const edges = items.flatMap((from) => from.readers.map((to) => {
    const takesSiding = sidings.has(from) && to !== laterReaders.get(from)[0];
    return { from, to, lane: takesSiding ? sidings.get(from).lane - top : from.lane };
  }));
  return { count: lanes.size, edges };
}
