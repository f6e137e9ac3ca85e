// Three tracks over the order of the run: the graph, each step's time, and the memory that is alive.
"use strict";

class Timeline {
  static #gutter = 104;
  static #margin = 14;
  static #axisHeight = 20;
  static #groupHeight = 17;
  static #pitchForLabels = 44;
  static #widestPitch = 64;

  #page;
  #run;
  #canvas = document.querySelector("#tracks canvas");
  #tooltip = document.querySelector("#tooltip");
  #cursor = document.querySelector("#cursor");
  #zoom = 1;
  #start = 0; // The place at the left edge.

  constructor(page) {
    this.#page = page;
    this.#run = page.run;
    const middle = () => Timeline.#gutter + this.#width / 2;
    document.querySelector("#zoom-in").addEventListener("click", () => this.#zoomBy(2, middle()));
    document.querySelector("#zoom-out").addEventListener("click", () => this.#zoomBy(0.5, middle()));
    document.querySelector("#zoom-all").addEventListener("click", () => this.#zoomBy(0, middle()));
    this.#canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.#followPointer();
    new ResizeObserver(() => this.draw()).observe(this.#canvas);
  }

  reveal({ place }) {
    if (place < this.#start || place + 1 > this.#start + this.#span) this.#moveTo(place - this.#span / 2);
  }

  draw() {
    const sheet = new Sheet(this.#canvas);
    const first = Math.floor(this.#start);
    const last = Math.ceil(this.#start + this.#span);
    const steps = this.#run.items.slice(first, last + 1).filter((item) => item.kind === "step");
    const tracks = [
      { share: 1.15, title: "Graph", draw: (box) => this.#drawGraph(sheet, box, first, last) },
      this.#run.hasTimes && {
        share: 1.25, title: "Time", draw: (box) => this.#drawTimes(sheet, box, steps),
        key: this.#run.hasFloors ? ["solid: floor", "pale: above it"] : [],
      },
      this.#run.hasFlow && {
        share: 0.7, title: "Memory", draw: (box) => this.#drawMemory(sheet, box, steps),
        key: ["tensors alive"],
      },
    ].filter(Boolean);

    const bottom = sheet.height - Timeline.#axisHeight;
    if (this.#page.chosen !== null) {
      const { left, width } = this.#columnOf(this.#page.chosen);
      if (left + width / 2 >= Timeline.#gutter) sheet.use("chosen").fillRect(left, 0, width, bottom);
    }
    let top = 0;
    for (const { share, title, key = [], draw } of tracks) {
      const height = (bottom * share) / sum(tracks, (track) => track.share);
      sheet.rule(0, sheet.width, top, "rule");
      sheet.write(title, 12, top + 16, { tint: "ink", weight: 600, size: 12 });
      key.forEach((line, k) => sheet.write(line, 12, top + 32 + 14 * k));
      const area = new Path2D();
      area.rect(Timeline.#gutter, top, sheet.width, height);
      sheet.within(area, () => draw({ top, height, bottom: top + height }));
      top += height;
    }
    this.#drawAxis(sheet, bottom, steps);
  }

  get #width() {
    return Math.max(this.#canvas.clientWidth - Timeline.#gutter - Timeline.#margin, 1);
  }

  /** The pixels from one place to the next. */
  get #pitch() {
    return Math.min((this.#zoom * this.#width) / Math.max(this.#run.items.length, 1), Timeline.#widestPitch);
  }

  get #span() {
    return this.#width / this.#pitch;
  }

  #xOf(place) {
    return Timeline.#gutter + (place + 0.5 - this.#start) * this.#pitch;
  }

  #itemAt(x) {
    if (x < Timeline.#gutter) return null;
    return this.#run.items[Math.floor(this.#start + (x - Timeline.#gutter) / this.#pitch)] ?? null;
  }

  #moveTo(start) {
    this.#start = Math.max(Math.min(start, this.#run.items.length - this.#span), 0);
    this.#page.redraw();
  }

  /** What lies at `x` stays there. */
  #zoomBy(factor, x) {
    const offset = x - Timeline.#gutter;
    const fixed = this.#start + offset / this.#pitch;
    const closest = (Timeline.#widestPitch * this.#run.items.length) / this.#width;
    this.#zoom = Math.max(Math.min(this.#zoom * factor, closest), 1);
    this.#moveTo(fixed - offset / this.#pitch);
  }

  #onWheel(event) {
    event.preventDefault();
    const { deltaX, deltaY, offsetX } = event;
    if (Math.abs(deltaX) > Math.abs(deltaY)) this.#moveTo(this.#start + deltaX / this.#pitch);
    else this.#zoomBy(2 ** (-deltaY / 250), offsetX);
  }

  #followPointer() {
    const leastDrag = 4;
    let press = null;
    const listen = (name, act) => this.#canvas.addEventListener(name, act);
    listen("pointerdown", (event) => {
      press = { x: event.offsetX, start: this.#start, isDrag: false };
      this.#canvas.setPointerCapture(event.pointerId);
    });
    listen("pointermove", (event) => {
      if (press) press.isDrag ||= Math.abs(event.offsetX - press.x) > leastDrag;
      if (press?.isDrag) this.#moveTo(press.start - (event.offsetX - press.x) / this.#pitch);
      this.#hover(press?.isDrag ? null : this.#itemAt(event.offsetX), event);
    });
    listen("pointerup", (event) => {
      if (press && !press.isDrag) this.#page.choose(this.#itemAt(event.offsetX));
    });
    listen("lostpointercapture", () => (press = null));
    listen("pointerleave", (event) => this.#hover(null, event));
  }

  #hover(item, { offsetX, offsetY }) {
    const tooltip = this.#tooltip;
    tooltip.hidden = this.#cursor.hidden = item === null;
    if (item === null) return;
    for (const [property, pixels] of Object.entries(this.#columnOf(item)))
      this.#cursor.style[property] = `${pixels}px`;
    tooltip.replaceChildren(
      element("div", element("b", item.name)),
      element("div.muted",
              dotted(item.kind === "step" && `step ${item.number}`, item.operation, item.output)),
      element("div", dotted(item.ms > 0 && inTime(item.ms),
                            item.over_floor > 0 && `${asMultiple(item.over_floor)} its floor`,
                            item.liveBytes >= 0 && `${inBytes(item.liveBytes)} alive`)));
    const { clientWidth, clientHeight } = this.#canvas;
    const left = offsetX + (offsetX > clientWidth / 2 ? -14 - tooltip.offsetWidth : 14);
    tooltip.style.left = `${Math.max(left, 0)}px`;
    tooltip.style.top = `${Math.min(offsetY + 12, clientHeight - tooltip.offsetHeight - 4)}px`;
  }

  #columnOf({ place }) {
    const width = Math.max(this.#pitch, 5);
    return { left: this.#xOf(place) - width / 2, width };
  }

  /** Of the steps that share a column of pixels, only the highest. */
  #thinned(steps, heightOf) {
    const columns = groupedBy(steps, (step) => Math.floor(this.#xOf(step.place)));
    const higher = (a, b) => (heightOf(b) > heightOf(a) ? b : a);
    return [...columns.values()].map((column) => column.reduce(higher));
  }

  #drawGraph(sheet, box, first, last) {
    const deepest = 3;
    const groups = this.#run.groups.filter((group) => group.depth < deepest);
    for (const group of groups) this.#drawGroup(sheet, group, box);
    const taken = Timeline.#groupHeight * most(groups, (group) => group.depth + 1);
    const lanes = this.#page.layout.count;
    const spacing = Math.min((box.height - taken - 12) / lanes, 22);
    const top = (box.top + taken + box.bottom - spacing * (lanes - 1)) / 2;
    const at = (place, lane) => [this.#xOf(place), top + lane * spacing];
    const radius = Math.min(0.4 * this.#pitch, Math.max(0.45 * spacing, 4), 6);
    const inPlaces = (pixels) => pixels / this.#pitch;
    const shortest = radius <= tinyRadius ? inPlaces(8) : 0;
    drawGraph(sheet, this.#page, { first, last, at, radius, shortest, bend: Math.max(1, inPlaces(14)) });
    if (this.#pitch < Timeline.#pitchForLabels) return;
    for (const item of this.#run.items.slice(first, last + 1)) {
      const [x, y] = at(item.place, item.lane);
      sheet.write(item.operation, x, Math.min(y + radius + 9, box.bottom - 6), { align: "center", size: 10 });
    }
  }

  #drawGroup(sheet, group, box) {
    const left = Math.max(this.#xOf(this.#run.steps[group.first_step].place - 0.5), Timeline.#gutter) + 1;
    const width = this.#xOf(this.#run.steps[group.last_step].place + 0.5) - left - 1;
    if (width <= 0 || left > sheet.width) return;
    const top = box.top + 3 + Timeline.#groupHeight * group.depth;
    const outline = new Path2D();
    outline.roundRect(left, top, width, box.bottom - top - 2, 4);
    sheet.use("memory", 0.09).fill(outline);
    if (width > 30)
      sheet.within(outline, () => sheet.write(`${group.kind}: ${group.detail}`, left + 5, top + 9));
  }

  /** Draws a line at `highest`, and gives the height of any value. */
  #scale(sheet, box, highest, label) {
    const top = box.top + 18;
    sheet.rule(Timeline.#gutter, sheet.width - Timeline.#margin, top, "wire", { dashes: [2, 3] });
    sheet.write(label, Timeline.#gutter, top - 7);
    return (value) => (highest > 0 ? ((box.bottom - top) * value) / highest : 0);
  }

  #drawTimes(sheet, box, steps) {
    const highest = most(steps, (step) => Math.max(step.ms, step.floor_ms ?? 0));
    const heightOf = this.#scale(sheet, box, highest, inTime(highest));
    const width = Math.max(this.#pitch * (this.#pitch > 3 ? 0.76 : 1), 1);
    const drawBar = (step, opacity) => {
      const left = this.#xOf(step.place) - width / 2;
      const time = heightOf(step.ms);
      const floor = heightOf(step.floor_ms ?? (this.#run.hasFloors ? 0 : step.ms));
      sheet.use(step.tint, 0.35 * opacity).fillRect(left, box.bottom, width, -time);
      sheet.use(step.tint, opacity).fillRect(left, box.bottom, width, -Math.min(floor, time));
      if (floor > time) sheet.use("ink", opacity).fillRect(left, box.bottom - floor, width, 1.5);
    };
    const byMatch = groupedBy(steps, (step) => this.#page.matches(step));
    for (const [matches, opacity] of [[false, dimmed], [true, 1]])
      for (const step of this.#thinned(byMatch.get(matches) ?? [], (one) => one.ms)) drawBar(step, opacity);
  }

  #drawMemory(sheet, box, steps) {
    const { peak_live: peak, peak_step: peakStep } = this.#run.report.memory;
    const label = `${inBytes(peak)}${peakStep === null ? "" : ` at the peak, in step ${peakStep}`}`;
    const heightOf = this.#scale(sheet, box, peak, label);
    if (steps.length === 0) return;
    const outline = new Path2D();
    let y = box.bottom;
    for (const step of this.#thinned(steps, (one) => one.liveBytes)) {
      outline.lineTo(this.#xOf(step.place - 0.5), y);
      y = box.bottom - heightOf(step.liveBytes);
      outline.lineTo(this.#xOf(step.place - 0.5), y);
    }
    outline.lineTo(this.#xOf(steps.at(-1).place + 0.5), y);
    outline.lineTo(this.#xOf(steps.at(-1).place + 0.5), box.bottom);
    sheet.use("memory", 0.16).fill(outline);
    sheet.stroke(outline, "memory", { width: 1.25 });

    const { allocation, tint } = this.#page.chosen ?? {};
    if (!allocation) return;
    const left = this.#xOf(this.#run.steps[allocation.first_step].place - 0.5);
    const right = this.#xOf(this.#run.steps[allocation.last_step].place + 0.5);
    sheet.use(tint, 0.75).fillRect(left, box.bottom, right - left, -Math.max(heightOf(allocation.bytes), 2));
  }

  #drawAxis(sheet, top, steps) {
    sheet.rule(0, sheet.width, top, "rule");
    sheet.write("step", 12, top + 11);
    const least = 60 / this.#pitch;
    const decade = 10 ** Math.max(Math.floor(Math.log10(least)), 0);
    const every = [1, 2, 5, 10].map((digit) => digit * decade).find((gap) => gap >= least);
    for (const { number, place } of steps) {
      if (number % every === 0 && this.#xOf(place) >= Timeline.#gutter)
        sheet.write(String(number), this.#xOf(place), top + 11, { align: "center" });
    }
  }
}
