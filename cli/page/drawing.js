// What the timeline and the table both draw: the graph, along either axis of a canvas.
"use strict";

const dimmed = 0.16;
const tinyRadius = 0.8; // Such a step is a mere tick, which is far quicker to draw.

/** A canvas that has been cleared and fitted to its element, in CSS pixels. */
class Sheet {
  #style = getComputedStyle(document.body);
  #colours = new Map();
  #tint = null;

  constructor(canvas) {
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.textBaseline = "middle";
  }

  /** `tint` names one of the style sheet's colours. */
  use(tint, opacity = 1) {
    if (!this.#colours.has(tint)) this.#colours.set(tint, this.#style.getPropertyValue(`--${tint}`));
    if (tint !== this.#tint) this.pen.fillStyle = this.pen.strokeStyle = this.#colours.get(tint);
    this.#tint = tint;
    this.pen.globalAlpha = opacity;
    return this.pen;
  }

  write(text, x, y, { tint = "muted", align = "left", weight = 400, size = 11 } = {}) {
    const pen = this.use(tint);
    pen.font = `${weight} ${size}px ${this.#style.fontFamily}`;
    pen.textAlign = align;
    pen.fillText(text, x, y);
  }

  stroke(path, tint, { width = 1, dashes = [], opacity = 1 } = {}) {
    const pen = this.use(tint, opacity);
    pen.lineWidth = width;
    pen.setLineDash(dashes);
    pen.stroke(path);
    pen.setLineDash([]);
  }

  /** Lets `draw` paint only inside `path`. */
  within(path, draw) {
    this.pen.save();
    this.pen.clip(path);
    draw();
    this.pen.restore();
    this.#tint = null;
  }

  rule(left, right, y, tint, options) {
    this.stroke(new Path2D(`M${left} ${Math.round(y) + 0.5}H${right}`), tint, options);
  }
}

/** `at(place, lane)` gives a point. An edge changes lanes within `bend` places of either end. */
function traceEdge(path, { from, to, lane }, at, bend) {
  const swerve = (start, startLane, end, endLane) => {
    const middle = (start + end) / 2;
    path.bezierCurveTo(...at(middle, startLane), ...at(middle, endLane), ...at(end, endLane));
  };
  const turn = Math.min(bend, (to.place - from.place) / (lane === from.lane ? 1 : 2));
  path.moveTo(...at(from.place, from.lane));
  if (lane !== from.lane) swerve(from.place, from.lane, from.place + turn, lane);
  path.lineTo(...at(to.place - turn, lane));
  swerve(to.place - turn, lane, to.place, to.lane);
}

/** What a loop carries to its next trip. */
function traceReturn(path, { from, to }, at) {
  const lane = Math.max(from.lane, to.lane) + 1.2;
  path.moveTo(...at(from.place, from.lane));
  path.bezierCurveTo(...at(from.place + 0.6, lane), ...at(to.place - 0.6, lane), ...at(to.place, to.lane));
}

function drawEdges(sheet, edges, { at, bend }, tint, width) {
  const [onward, back] = [new Path2D(), new Path2D()];
  for (const edge of edges) {
    if (edge.from.place < edge.to.place) traceEdge(onward, edge, at, bend);
    else traceReturn(back, edge, at);
  }
  sheet.stroke(onward, tint, { width });
  sheet.stroke(back, tint, { width, dashes: [3, 3] });
}

/** A step is a disc, and an input or output a hollow square. */
function drawItem(sheet, item, [x, y], radius, opacity) {
  if (item.kind === "step" && radius <= tinyRadius) {
    sheet.use(item.tint, opacity).fillRect(x - 0.5, y - 2, 1, 4);
    return;
  }
  const shape = new Path2D();
  if (item.kind === "step") {
    shape.arc(x, y, radius, 0, 2 * Math.PI);
    sheet.use(item.tint, opacity).fill(shape);
  } else {
    const half = Math.max(0.8 * radius, 2);
    shape.rect(x - half, y - half, 2 * half, 2 * half);
    sheet.use("card").fill(shape);
    sheet.stroke(shape, item.tint, { width: 1.5, opacity });
  }
}

/**
 * `frame` has `at`, `bend`, the items' `radius`, the `first` and `last` places in sight, and the `shortest`
 * edge that can be made out.
 */
function drawGraph(sheet, page, frame) {
  const { at, first, last, radius, shortest } = frame;
  const { chosen } = page;
  const inSight = page.layout.edges.filter(({ from, to }) =>
    Math.max(from.place, to.place) >= first && Math.min(from.place, to.place) <= last);
  const visible = inSight.filter(({ from, to }) => Math.abs(to.place - from.place) >= shortest);
  drawEdges(sheet, visible, frame, "wire", radius > 2 ? 1.25 : 0.75);
  drawEdges(sheet, inSight.filter(({ from, to }) => from === chosen || to === chosen), frame, "ink", 1.75);
  const unmatched = radius > tinyRadius ? dimmed : dimmed / 3; // Ticks lie on top of one another.
  for (const item of page.run.items.slice(first, last + 1))
    drawItem(sheet, item, at(item.place, item.lane), radius, page.matches(item) ? 1 : unmatched);
  if (chosen === null) return;
  const ring = new Path2D();
  ring.arc(...at(chosen.place, chosen.lane), Math.max(radius, 2) + 2.5, 0, 2 * Math.PI);
  sheet.stroke(ring, "ink", { width: 1.75 });
}
