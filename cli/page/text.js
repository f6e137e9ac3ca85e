// Figures as words, and words as elements. Nothing in the page parses a string as HTML.
"use strict";

/** With control characters, and those that reorder text, spelled out. */
function printable(text) {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
}

function figure(value) {
  return value >= 100 || value === 0 ? value.toFixed(0) : value.toPrecision(3);
}

function inTime(ms) {
  if (ms >= 1000) return `${figure(ms / 1000)} s`;
  if (ms >= 1) return `${figure(ms)} ms`;
  return ms >= 1e-3 ? `${(ms * 1e3).toFixed(ms < 0.1 ? 1 : 0)} \u00b5s` : `${(ms * 1e6).toFixed(0)} ns`;
}

function inBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  if (bytes < 1024) return `${bytes} B`;
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), units.length - 1);
  return `${figure(bytes / 1024 ** power)} ${units[power]}`;
}

function inPercent(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return `${percent.toFixed(percent < 9.95 ? 1 : 0)}%`;
}

function asMultiple(ratio) {
  return ratio >= 1000 ? ">999\u00d7" : `${ratio.toFixed(ratio < 9.95 ? 1 : 0)}\u00d7`;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Joins those that are not empty or false. */
function dotted(...parts) {
  return parts.filter(Boolean).join(" \u00b7 ");
}

/** `kind` is a tag and its classes, as in "span.muted". Strings among the children become text. */
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

function tailOf(name) {
  return element("span.tail", element("bdi", name));
}

function button(kind, onClick, ...children) {
  const made = element(`button${kind}`, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/** `tint` names one of the style sheet's colours. */
function tinted(target, tint) {
  target.style.setProperty("--tint", `var(--${tint})`);
  return target;
}

/** A step's time against its floor, in a bar whose full width is `mostMs`. Without floors it is solid. */
function timeBar({ ms, floor_ms: floor }, mostMs, hasFloors = true) {
  const part = (kind, property, value) => {
    const made = element(kind);
    made.style[property] = `${mostMs > 0 ? (100 * value) / mostMs : 0}%`;
    return made;
  };
  if (!hasFloors) return element("div.bar", part("i", "width", ms));
  return element("div.bar", part("i.pale", "width", ms), part("i", "width", Math.min(floor ?? 0, ms)),
                 floor > ms && part("i.line", "left", floor));
}
