"use strict";
// Fits each grid to the window, so that no failure is off to the side, and lets the arrow keys move through it.

// Each layout with the least pixels that it needs for the first column and for a stack, the roomiest first.
const LAYOUTS = [["words", 340, 104], ["signs", 300, 62], ["upright", 300, 30], ["tight", 280, 20]];
const MODE_LABEL_WIDTH = 96;

function fitGrid(grid, width = grid.parentNode.clientWidth) {
  const spans = all(".modes th:not([hidden])", grid).map((mode) => mode.colSpan);
  const needs = ([, first, each]) => spans.reduce((sum, span) => sum + Math.max(span * each, MODE_LABEL_WIDTH), first);
  const [layout] = (width > 640 && LAYOUTS.find((each) => needs(each) <= width)) || ["list"];
  grid.dataset.layout = layout;
}

// Tab visits rows, and the arrows visit squares: there can be thousands of those.
function moveByArrows(grid) {
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  for (const row of all("tbody tr", grid)) {
    (row.querySelector("th a") ?? row.querySelector("a:not(.skip)") ?? row.querySelector("a"))?.removeAttribute("tabindex");
  }
  grid.addEventListener("keydown", (event) => {
    const cell = event.target.closest("tbody td, tbody th");
    if (!cell || !moves[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [down, right] = moves[event.key];
    let [row, column] = [cell.parentNode.rowIndex, cell.cellIndex];
    for (let next; (next = grid.rows[(row += down)]?.cells[(column += right)]); ) {
      const link = next.querySelector("a");
      if (link && next.closest("tbody") && link.offsetParent) return link.focus();
    }
  });
}

for (const grid of all(".grid")) {
  fitGrid(grid);
  moveByArrows(grid);
  addEventListener("resize", () => fitGrid(grid));
}
