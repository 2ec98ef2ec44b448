// @ts-check
// Zoom and search for each flame graph, in a page or in an image of its own.
"use strict";

/**
 * @typedef {object} Frame
 * @property {Element} element
 * @property {string} name
 * @property {number} start  percent of the whole
 * @property {number} size   percent of the whole
 * @property {number} y
 */

const LABELLED_PERCENT = 2.5;
const VISIBLE_PERCENT = 0.05;

/**
 * @param {Element} element
 * @returns {Frame}
 */
function readFrame(element) {
  /** @param {string} attribute */
  const number = (attribute) => parseFloat(element.getAttribute(attribute) ?? "0");
  const name = element.querySelector("text")?.textContent ?? "";
  return { element, name, start: number("x"), size: number("width"), y: number("y") };
}

/**
 * Goes by the middle of INNER, since edges are rounded.
 * @param {Frame} outer
 * @param {Frame} inner
 */
function spans(outer, inner) {
  const middle = inner.start + inner.size / 2;
  return outer.start <= middle && middle < outer.start + outer.size;
}

/**
 * @param {Frame[]} frames
 * @param {Frame} focus
 * @returns {number} the y of the lowest frame that is now wide enough to see
 */
function zoom(frames, focus) {
  let lowest = focus.y;
  for (const frame of frames) {
    const above = frame.y < focus.y;
    const shown = above ? spans(frame, focus) : spans(focus, frame);
    const { classList } = frame.element;
    classList.toggle("outside", !shown);
    if (!shown) continue;
    const start = above ? 0 : (100 * (frame.start - focus.start)) / focus.size;
    const size = above ? 100 : (100 * frame.size) / focus.size;
    frame.element.setAttribute("x", `${start.toFixed(4)}%`);
    frame.element.setAttribute("width", `${size.toFixed(4)}%`);
    classList.toggle("caller", above);
    classList.toggle("narrow", size < LABELLED_PERCENT);
    if (size >= VISIBLE_PERCENT) lowest = Math.max(lowest, frame.y);
  }
  return lowest;
}

/**
 * Marks the frames whose name holds TEXT.
 * @param {Frame[]} frames  each before those it calls
 * @param {string} text
 * @returns {number} the percent of the whole that they cover, counting nested ones once
 */
function search(frames, text) {
  const wanted = text.toLowerCase();
  let covered = 0;
  /** @type {Frame | undefined} */
  let outermost;
  for (const frame of frames) {
    const matches = wanted !== "" && frame.name.toLowerCase().includes(wanted);
    frame.element.classList.toggle("match", matches);
    if (matches && !(outermost && spans(outermost, frame))) {
      outermost = frame;
      covered += frame.size;
    }
  }
  return covered;
}

/**
 * @param {Element} flame
 * @returns {HTMLInputElement}
 */
function addSearchBox(flame) {
  const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
  for (const [name, value] of Object.entries({ x: "78%", width: "21.8%", y: "2", height: "30" }))
    holder.setAttribute(name, value);
  const input = /** @type {HTMLInputElement} */ (
    document.createElementNS("http://www.w3.org/1999/xhtml", "input")
  );
  input.type = "search";
  input.placeholder = input.ariaLabel = "Find a function";
  holder.append(input);
  flame.append(holder);
  return input;
}

/** @param {Element} flame */
function animateFlame(flame) {
  const frames = Array.from(flame.querySelectorAll(".frame"), readFrame);
  const readout = /** @type {Element} */ (flame.querySelector(".readout"));
  const hint = `${readout.textContent} Click a frame to zoom in, and the top one to zoom out.`;
  let resting = (readout.textContent = hint);

  const frameHeight = Number(frames[0].element.getAttribute("height"));
  /** @param {Frame} frame */
  const show = (frame) => flame.setAttribute("height", `${zoom(frames, frame) + frameHeight}`);
  show(frames[0]);

  for (const frame of frames) {
    frame.element.addEventListener("click", () => show(frame));
    frame.element.addEventListener("pointerenter", () => {
      readout.textContent = frame.element.querySelector("title")?.textContent ?? "";
    });
    frame.element.addEventListener("pointerleave", () => (readout.textContent = resting));
  }
  const input = addSearchBox(flame);
  input.addEventListener("input", () => {
    const covered = search(frames, input.value);
    resting = input.value ? `${covered.toFixed(1)}% of the time is in or under a match.` : hint;
    readout.textContent = resting;
  });
}

document.querySelectorAll(".flame").forEach(animateFlame);
