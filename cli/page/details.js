// The side panel: the chosen item or, with none, the engine as a whole.
"use strict";

/** Takes pairs of a name and a value, and leaves out those with no value. */
function facts(...pairs) {
  const known = pairs.filter(([, value]) => value);
  return element("dl", known.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

function section(title, ...content) {
  const parts = content.flat().filter(Boolean);
  return parts.length === 0 ? [] : [element("h3", title), ...parts];
}

/** The first few entries, and a button for the rest. */
function abridged(entries, show, count = 8) {
  if (entries.length <= count + 1) return entries.map(show);
  const rest = entries.slice(count);
  const showRest = () => more.replaceWith(element("div", rest.map(show)));
  const more = button(".more", showRest, `and ${rest.length} more`);
  return [...entries.slice(0, count).map(show), more];
}

class Details {
  #page;
  #run;
  #panel = document.querySelector("#details");

  constructor(page) {
    this.#page = page;
    this.#run = page.run;
  }

  show(item) {
    this.#panel.replaceChildren(...(item === null ? this.#overview() : this.#describe(item)).filter(Boolean));
    this.#panel.scrollTop = 0;
  }

  #link(item, remark = item.kind === "step" ? `step ${item.number}` : item.kind) {
    const parts = [element("span.dot"), tailOf(item.name), element("span.muted", remark)];
    return tinted(button(".link", () => this.#page.choose(item), parts), item.tint);
  }

  #describe(item) {
    const isStep = item.kind === "step";
    const close = button("", () => this.#page.choose(null), "\u00d7");
    close.setAttribute("aria-label", "Close");
    const title = isStep ? `Step ${item.number}: ${item.operation}` : `The ${item.kind} ${item.name}`;
    const edges = [
      ...section("Reads", abridged(item.sources, (source) => this.#link(source))),
      ...section("Read by", abridged(item.readers, (reader) => this.#link(reader)),
                 item.isReadByHost && element("p.muted", "The host, for a size, a count or a condition")),
    ];
    const heading = tinted(element("h2", element("span.dot"), title, close), item.tint);
    if (!isStep) return [heading, facts(["type", item.output]), ...edges];
    return [
      heading,
      facts(["tactic", `${item.tactic} ${item.variant}`], ["precision", item.precision],
            ["result", item.output],
            ...this.#run.groupsAround(item).map((group) => [group.kind, group.detail])),
      item.note && element("p.notice", item.note),
      ...section("Time", this.#timeOf(item)),
      ...section("ONNX nodes", abridged(item.nodes, (node) => element("p.mono", node))),
      ...edges,
      ...section("Passed over", item.passed_over.length > 0 &&
                                facts(...item.passed_over.map(({ tactic, reason }) => [tactic, reason]))),
      ...section(`Alive during this step: ${inBytes(item.liveBytes ?? 0)}`, this.#aliveDuring(item)),
    ];
  }

  #timeOf(step) {
    const tuned = ["while tuning", step.tuned_ms !== null && inTime(step.tuned_ms)];
    if (step.ms === null) return tuned[1] && facts(tuned);
    if (step.ms === 0) return element("p.muted", "It did not run on the random inputs.");
    const trafficMs = (1000 * step.bytes) / this.#run.report.peaks.bytes_per_second;
    const bound = Math.abs(step.floor_ms - trafficMs) <= 1e-9 * step.floor_ms ? "traffic" : "arithmetic";
    return [
      step.over_floor && tinted(timeBar(step, Math.max(step.ms, step.floor_ms)), step.tint),
      facts(
        ["measured", dotted(inTime(step.ms), step.over_floor && `${asMultiple(step.over_floor)} its floor`)],
        ["share", `${inPercent(step.ms, this.#run.totalMs)} of the run`],
        ["floor", step.over_floor && `${inTime(step.floor_ms)}, set by ${bound}`],
        ["rates", dotted(step.tflop_per_second && `${figure(step.tflop_per_second)} TFLOP/s`,
                         step.gb_per_second && `${figure(step.gb_per_second)} GB/s`)],
        tuned),
    ];
  }

  #aliveDuring(step) {
    const unowned = (bytes) => element("div.link", tailOf("Held for tiling"),
                                       element("span.muted", inBytes(bytes)));
    return abridged(this.#run.aliveDuring(step),
                    ({ bytes, writer }) => (writer ? this.#link(writer, inBytes(bytes)) : unowned(bytes)));
  }

  #overview() {
    const { report, steps, inputs, outputs, hasTimes } = this.#run;
    const { memory, peaks } = report;
    const parts = ["weights", "activations", "workspace", "staging", "overhead"];
    const rates = Object.entries(peaks.flop_per_second).map(([type, flop]) => [
      type, `${figure(flop / 1e12)} TFLOP/s`]);
    const metadata = Object.entries(report.metadata).map(([key, value]) => [
      printable(key), value.length > 200 ? `${value.slice(0, 200)}...` : value]);
    const peak = steps[memory.peak_step];
    return [
      ...section("Inputs", abridged(inputs, (port) => this.#link(port, port.output))),
      ...section("Outputs", abridged(outputs, (port) => this.#link(port, port.output))),
      ...section(hasTimes ? "Time by tactic" : "Steps by tactic", steps.length > 0 && this.#byTactic()),
      ...section(`Memory: ${inBytes(memory.total)}`,
                 facts(...parts.map((part) => [part, memory[part] > 0 && inBytes(memory[part])]),
                       ["budget", memory.budget_was_given && inBytes(memory.budget)]),
                 peak && this.#link(peak, `peak of ${inBytes(memory.peak_live)} alive`)),
      ...section("The peaks behind the floors", this.#run.hasFloors && facts(
        ...rates, ["memory", peaks.bytes_per_second && `${figure(peaks.bytes_per_second / 1e9)} GB/s`])),
      ...section("Metadata", metadata.length > 0 && facts(...metadata)),
    ];
  }

  #byTactic() {
    const groups = [...groupedBy(this.#run.steps, (step) => `${step.operation}, ${step.tactic}`)];
    groups.sort(([, a], [, b]) => timeIn(b) - timeIn(a) || b.length - a.length);
    const { hasTimes, totalMs } = this.#run;
    const figures = (ms) => [inTime(ms), inPercent(ms, totalMs)].map((text) => element("span.figure", text));
    return abridged(groups, ([name, steps]) => element(
      "div.link", tailOf(name), element("span.muted", counted(steps.length, "step")),
      hasTimes && figures(timeIn(steps))));
  }
}
