// The report as a list of items in the order of the run: steps, with the inputs and outputs among them.
"use strict";

const tints = ["fp32", "fp16", "bf16", "int8", "uint8", "fp8"];

function sum(list, amountOf) {
  return list.reduce((total, entry) => total + amountOf(entry), 0);
}

function most(list, amountOf) {
  return list.reduce((largest, entry) => Math.max(largest, amountOf(entry)), 0);
}

function timeIn(steps) {
  return sum(steps, (step) => step.ms ?? 0);
}

function groupedBy(list, keyOf) {
  const groups = new Map();
  for (const entry of list) {
    const key = keyOf(entry);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(entry);
  }
  return groups;
}

function stepItem(step, number) {
  return {
    ms: null, floor_ms: null, over_floor: null, ...step,
    kind: "step", number, anchor: `step-${number}`,
    name: step.nodes[0] ?? step.operation,
    tint: tints.includes(step.precision) ? step.precision : "other",
    words: [...step.nodes, step.operation, step.tactic, step.variant, step.output].join("\n").toLowerCase(),
    sources: [], readers: [],
  };
}

function portItem(kind, port, number) {
  const shape = port.shape?.map((size) => (size === "" ? "?" : size)).join(",") ?? "...";
  const wrapping = `${port.optional ? "optional " : ""}${port.sequence ? "sequence of " : ""}`;
  return {
    kind, number, anchor: `${kind}-${number}`,
    name: port.name, operation: kind, tint: "ink",
    output: `${wrapping}${port.dtype}[${shape}]`,
    words: `${port.name}\n${kind}`.toLowerCase(),
    sources: [], readers: [],
  };
}

class Run {
  constructor(report) {
    this.report = report;
    this.steps = report.steps.map(stepItem);
    this.inputs = report.inputs.map((port, number) => portItem("input", port, number));
    this.outputs = report.outputs.map((port, number) => portItem("output", port, number));
    this.hasFlow = report.dataflow !== null;
    this.hasTimes = this.steps.some((step) => step.ms !== null);
    this.hasFloors = this.steps.some((step) => step.floor_ms !== null);
    this.totalMs = timeIn(this.steps);
    this.mostMs = most(this.steps, (step) => Math.max(step.ms ?? 0, step.floor_ms ?? 0));
    this.groups = [];
    this.allocations = [];
    if (this.hasFlow) this.#connect(report.dataflow);
    this.items = this.#inOrder();
    this.items.forEach((item, place) => (item.place = place));
  }

  /** What holds memory during a step, the largest first, each with the step that last wrote into it. */
  aliveDuring({ number }) {
    return this.allocations
      .filter((room) => room.first_step <= number && number <= room.last_step)
      .map((room) => ({ bytes: room.bytes, writer: room.writers.findLast((step) => step.number <= number) }))
      .sort((a, b) => b.bytes - a.bytes);
  }

  shareOf(steps) {
    const share = this.hasTimes && `${inPercent(timeIn(steps), this.totalMs)} of the time`;
    return dotted(counted(steps.length, "step"), share);
  }

  groupsAround({ number }) {
    return this.groups.filter((group) => group.first_step <= number && number <= group.last_step);
  }

  #connect(dataflow) {
    const link = (reader, { steps, inputs }) => {
      reader.sources = [...inputs.map((k) => this.inputs[k]), ...steps.map((k) => this.steps[k])];
      for (const source of reader.sources) source.readers.push(reader);
    };
    this.allocations = dataflow.allocations.map((room) => ({ ...room, writers: [] }));
    dataflow.steps.forEach((flow, k) => {
      const step = this.steps[k];
      link(step, flow.sources);
      step.liveBytes = flow.live_bytes;
      step.isReadByHost = flow.is_read_by_host;
      step.allocation = this.allocations[flow.allocation];
      step.allocation?.writers.push(step);
    });
    dataflow.outputs.forEach((sources, k) => link(this.outputs[k], sources));
    const around = [];
    for (const group of dataflow.groups) {
      while (around.length > 0 && around.at(-1).last_step < group.first_step) around.pop();
      this.groups.push({ ...group, depth: around.length });
      around.push(group);
    }
  }

  /** An input comes just before its first reader, and an output just after its last writer. */
  #inOrder() {
    const isStep = (item) => item.kind === "step";
    const before = groupedBy(this.inputs, (input) => input.readers.find(isStep));
    const after = groupedBy(this.outputs, (output) => output.sources.findLast(isStep));
    return [
      ...(before.get(undefined) ?? []),
      ...this.steps.flatMap((step) => [...(before.get(step) ?? []), step, ...(after.get(step) ?? [])]),
      ...(after.get(undefined) ?? []),
    ];
  }
}
