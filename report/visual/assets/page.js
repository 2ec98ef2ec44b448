// @ts-check
// Navigation, sorting and folding. The page is complete without them.
"use strict";

const FOLDED_ROWS = 10;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function create(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

function linkSections() {
  const links = Array.from(document.querySelectorAll("section"), (section) =>
    create("a", { href: `#${section.id}`, textContent: section.querySelector("h2")?.textContent }),
  );
  document.querySelector("nav")?.prepend(...links);
}

/**
 * @param {HTMLTableCellElement} left
 * @param {HTMLTableCellElement} right
 * @returns {number}
 */
function compareCells(left, right) {
  if (left.dataset.value !== undefined)
    return Number(left.dataset.value) - Number(right.dataset.value);
  return (left.textContent ?? "").localeCompare(right.textContent ?? "", "en", { numeric: true });
}

/**
 * Numbers go largest first and text from A, then the other way. The sum of cut rows stays last.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} heading
 */
function sortBy(table, heading) {
  const ascending = heading.ariaSort
    ? heading.ariaSort === "descending"
    : heading.classList.contains("text");
  for (const other of table.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";

  /** @param {HTMLTableSectionElement} body */
  const cell = (body) => body.rows[0].cells[heading.cellIndex];
  const bodies = Array.from(table.tBodies).filter((body) => !body.classList.contains("rest"));
  bodies.sort((left, right) => (ascending ? 1 : -1) * compareCells(cell(left), cell(right)));
  table.tHead?.after(...bodies);
}

/** @param {HTMLTableElement} table */
function makeSortable(table) {
  for (const heading of table.rows[0].cells) {
    if (heading.classList.contains("shape")) continue;
    heading.replaceChildren(create("button", { textContent: heading.textContent }));
    heading.addEventListener("click", () => sortBy(table, heading));
  }
}

/** @param {HTMLTableElement} table */
function foldIfLong(table) {
  const count = table.tBodies.length;
  if (count <= FOLDED_ROWS + 2) return;
  const button = create("button", { className: "unfold" });
  const toggle = () => {
    const folded = table.classList.toggle("folded");
    button.textContent = folded ? `Show ${count - FOLDED_ROWS} more rows` : "Show fewer rows";
  };
  button.addEventListener("click", toggle);
  toggle();
  table.after(button);
}

/**
 * Makes the whole row work as its <summary> does.
 * @param {HTMLDetailsElement} details
 */
function widenOpener(details) {
  details.closest("tr")?.addEventListener("click", (event) => {
    const onSummary = event.target instanceof Element && event.target.closest("summary");
    if (!onSummary && getSelection()?.isCollapsed) details.open = !details.open;
  });
}

/** @param {Element} map */
function describeCellUnderPointer(map) {
  const readout = /** @type {Element} */ (map.querySelector(".readout"));
  const resting = readout.textContent;
  map.addEventListener("pointerover", ({ target }) => {
    readout.textContent = target instanceof SVGPathElement ? target.textContent : resting;
  });
}

linkSections();
for (const table of document.querySelectorAll("table")) {
  if (table.tBodies.length > 1) makeSortable(table);
  foldIfLong(table);
}
document.querySelectorAll("details").forEach(widenOpener);
document.querySelectorAll(".heat").forEach(describeCellUnderPointer);
