// The list of steps. Only the rows in sight exist, so its length does not matter.
"use strict";

function aboveFloor(step) {
  return step.floor_ms === null ? -Infinity : step.ms - step.floor_ms;
}

class Table {
  static #widestGraph = 130;
  static #plainIndent = 10;

  #page;
  #table = document.querySelector("#table");
  #scroller = document.querySelector("#scroller");
  #rows = document.querySelector("#rows");
  #rowHeight = parseFloat(getComputedStyle(this.#table).getPropertyValue("--row"));
  #columns;
  #rank = null; // What the rows descend by, unless they keep the order of the run.
  #listed = [];
  #made = new Map(); // The row of each item in sight.

  constructor(page) {
    this.#page = page;
    const { hasTimes, hasFloors, hasFlow, mostMs } = page.run;
    const ofSteps = (content) => (item) => item.kind === "step" && content(item);
    this.#columns = [
      ["number", "step", ofSteps((step) => String(step.number))],
      ["name", "ONNX nodes", (item) => [
        tailOf(item.name), item.nodes?.length > 1 && element("span.muted", `+${item.nodes.length - 1}`)]],
      ["operation", "operation", (item) => item.operation],
      ["precision", "type", (item) => item.precision],
      ["result", "result", (item) => item.output],
      ["tactic", "tactic", (item) => item.tactic],
      hasTimes && ["chart", hasFloors && "time and floor",
                   ofSteps((step) => timeBar(step, mostMs, hasFloors))],
      hasTimes && ["figure", "time", ofSteps((step) => (step.ms > 0 ? inTime(step.ms) : "not run"))],
      hasFloors && ["ratio", "\u00d7 floor", (item) => item.over_floor > 0 && asMultiple(item.over_floor)],
      hasFlow && ["figure.alive", "alive", ofSteps((step) => inBytes(step.liveBytes))],
    ].filter(Boolean);
    const headings = this.#columns.map(([kind, title]) => element(`div.${kind}`, title));
    document.querySelector("#headings").append(...headings);
    this.#offerOrders([
      ["In order", null],
      hasTimes && ["Slowest", (step) => step.ms],
      hasFloors && ["Most above floor", aboveFloor],
      hasFlow && ["Most memory", (step) => step.liveBytes],
    ].filter(Boolean));
    this.#scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.#scroller);
  }

  /** Takes up a new order or filter. */
  relist() {
    const { run, layout, chosen } = this.#page;
    const rank = this.#rank;
    this.#listed = (rank ? run.steps : run.items).filter((item) => this.#page.matches(item));
    if (rank) this.#listed.sort((a, b) => rank(b) - rank(a) || a.number - b.number);
    const graphWidth = Math.min(12 * layout.count + 14, Table.#widestGraph);
    this.#table.style.setProperty("--lanes", `${this.#showsGraph ? graphWidth : Table.#plainIndent}px`);
    this.#rows.style.height = `${this.#listed.length * this.#rowHeight}px`;
    this.#rows.replaceChildren();
    this.#made.clear();
    this.#scroller.scrollTop = 0;
    if (chosen && !rank) this.reveal(chosen);
    this.draw();
  }

  /** The item that is listed so many rows from the chosen one, or else the first. */
  neighbour(rows) {
    const row = this.#listed.indexOf(this.#page.chosen);
    return this.#listed[row < 0 ? 0 : Math.max(Math.min(row + rows, this.#listed.length - 1), 0)] ?? null;
  }

  reveal(item) {
    const top = this.#listed.indexOf(item) * this.#rowHeight;
    if (top < 0) return;
    const { scrollTop, clientHeight } = this.#scroller;
    const nearest = Math.max(Math.min(scrollTop, top), top + this.#rowHeight - clientHeight);
    const centred = top - this.#rowHeight * Math.floor(clientHeight / this.#rowHeight / 2);
    this.#scroller.scrollTop = Math.abs(nearest - scrollTop) > this.#rowHeight ? centred : nearest;
  }

  draw() {
    const { scrollTop, clientHeight } = this.#scroller;
    const first = Math.max(Math.floor(scrollTop / this.#rowHeight), 0);
    const last = Math.floor((scrollTop + clientHeight) / this.#rowHeight);
    const inSight = this.#listed.slice(first, last + 1);
    for (const [item, row] of this.#made) {
      if (inSight.includes(item)) continue;
      row.remove();
      this.#made.delete(item);
    }
    inSight.forEach((item, k) => {
      if (!this.#made.has(item)) this.#made.set(item, this.#rows.appendChild(this.#rowFor(item, first + k)));
      this.#made.get(item).classList.toggle("chosen", item === this.#page.chosen);
    });

    const sheet = new Sheet(this.#table.querySelector("canvas"));
    if (!this.#showsGraph) return;
    const spacing = (sheet.width - 14) / this.#page.layout.count;
    drawGraph(sheet, this.#page, {
      first, last, bend: 1, radius: 4, shortest: 0,
      at: (place, lane) => [10 + (lane + 0.5) * spacing, (place + 0.5) * this.#rowHeight - scrollTop],
    });
  }

  get #showsGraph() {
    return this.#rank === null && this.#listed.length === this.#page.run.items.length;
  }

  #rowFor(item, position) {
    const cells = this.#columns.map(([kind, , content]) => element(`div.${kind}`, content(item)));
    const row = element("div.row", cells);
    row.style.top = `${position * this.#rowHeight}px`;
    row.addEventListener("click", () => this.#page.choose(item));
    return tinted(row, item.tint);
  }

  #offerOrders(orders) {
    const buttons = orders.map(([title, rank], k) => button("", () => {
      press(k);
      this.#rank = rank;
      this.relist();
    }, title));
    const press = (pressed) => buttons.forEach((one, k) => one.setAttribute("aria-pressed", k === pressed));
    press(0);
    document.querySelector("#orders").append(...buttons);
  }
}
