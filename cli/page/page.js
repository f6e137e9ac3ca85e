// The header, and what the views share: the chosen item and the filter.
"use strict";

class Page {
  chosen = null;
  #words = [];
  #precision = null;
  #isDue = false;
  #addressTimer;

  constructor(report) {
    this.run = new Run(report);
    this.layout = layOut(this.run.items);
    this.timeline = new Timeline(this);
    this.table = new Table(this);
    this.details = new Details(this);
    this.#fillHeader();
    this.#fillLegend();
    this.#listen();
    this.table.relist();
    this.#followAddress();
  }

  matches(item) {
    return (this.#precision === null || item.precision === this.#precision) &&
           this.#words.every((word) => item.words.includes(word));
  }

  choose(item) {
    this.chosen = item;
    this.details.show(item);
    if (item !== null) {
      this.timeline.reveal(item);
      this.table.reveal(item);
    }
    // Browsers refuse to change the address as often as a held key repeats.
    clearTimeout(this.#addressTimer);
    this.#addressTimer = setTimeout(() => this.#writeAddress(), 300);
    this.redraw();
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.timeline.draw();
      this.table.draw();
    });
  }

  #writeAddress() {
    const anchor = this.chosen === null ? "" : `#${this.chosen.anchor}`;
    // A page that is embedded in another has no address of its own.
    if (location.hash !== anchor && location.protocol !== "about:")
      history.replaceState(null, "", anchor || "#");
  }

  #followAddress() {
    this.choose(this.run.items.find((item) => `#${item.anchor}` === location.hash) ?? null);
  }

  #fillHeader() {
    const { report, steps, totalMs, hasTimes, hasFloors } = this.run;
    document.title = `${report.model} \u00b7 Camshaft`;
    document.querySelector("#model").textContent = report.model;
    document.querySelector("#target").textContent =
      dotted(report.device_name, report.device, report.precision, `Camshaft ${report.version}`);
    const nodes = new Set(steps.flatMap((step) => step.nodes));
    const totals = [
      [counted(steps.length, "step"), `from ${counted(nodes.size, "ONNX node")}`],
      hasTimes && [inTime(totalMs), "each timed apart"],
      hasFloors && [inTime(sum(steps, (step) => step.floor_ms ?? 0)), "their floors"],
      [inBytes(report.memory.peak_live), "alive at the peak"],
      [inBytes(report.memory.total), "total memory"],
    ];
    for (const [value, name] of totals.filter(Boolean))
      document.querySelector("#totals").append(element("div", element("dt", name), element("dd", value)));
    document.querySelector("#notices").append(...report.notices.map((notice) => element("p.notice", notice)));
  }

  #fillLegend() {
    const groups = [...groupedBy(this.run.steps, (step) => step.precision)];
    groups.sort(([, a], [, b]) => b.length - a.length);
    const toggle = (precision) => {
      this.#precision = this.#precision === precision ? null : precision;
      buttons.forEach((one, k) => one.setAttribute("aria-pressed", groups[k][0] === this.#precision));
      this.#filter();
    };
    const buttons = groups.map(([precision, steps]) => {
      const share = element("span.muted", this.run.shareOf(steps));
      const chip = button("", () => toggle(precision), element("span.dot"), element("b", precision), share);
      return tinted(chip, steps[0].tint);
    });
    document.querySelector("#legend").append(...buttons);
  }

  #filter() {
    const steps = this.run.steps.filter((step) => this.matches(step));
    const isFiltered = this.#precision !== null || this.#words.length > 0;
    document.querySelector("#found").textContent = isFiltered ? this.run.shareOf(steps) : "";
    this.table.relist();
    this.redraw();
  }

  #listen() {
    const search = document.querySelector("#search");
    search.addEventListener("input", () => {
      this.#words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
      this.#filter();
    });
    const move = (rows) => () => this.choose(this.table.neighbour(rows));
    const keys = { ArrowDown: move(1), ArrowUp: move(-1) };
    const keysInSearch = { ...keys, Enter: move(1) };
    const keysOutside = { ...keys, "/": () => search.select(), Escape: () => this.choose(null) };
    addEventListener("keydown", (event) => {
      const act = (event.target === search ? keysInSearch : keysOutside)[event.key];
      if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      act();
    });
    addEventListener("hashchange", () => this.#followAddress());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }
}

const page = new Page(JSON.parse(document.querySelector("#report").textContent,
                                 (key, value) => (typeof value === "string" ? printable(value) : value)));
