"use strict";

const FAILING = ".xfail, .regressed, .fail, .changed, .flaky";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The filters live in the URL, so that a view can be sent to somebody.
function filters(form, grid) {
  const fields = [...form.elements];
  const columns = all(".stacks [data-stack]", grid);
  const rows = [...grid.rows].slice(1);
  const repros = [...grid.tBodies].map((body) => ({
    body,
    text: all("th", body).map((th) => th.textContent).join(" ").toLowerCase(),
  }));

  function showColumns(query) {
    columns.forEach((column, index) => {
      const hidden = ["mode", "vendor", "stack"].some((key) => query.has(key) && query.get(key) !== column.dataset[key]);
      if (hidden !== column.hidden) for (const row of rows) row.cells[index + 1].hidden = hidden;
    });
    for (const group of all(".modes th", grid)) {
      const width = columns.filter((column) => !column.hidden && column.dataset.mode === group.dataset.mode).length;
      group.hidden = !width;
      group.colSpan = width || 1;
    }
  }

  function apply() {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    showColumns(query);
    const words = (query.get("q") || "").toLowerCase().split(/\s+/);
    const show = query.get("show");
    const wanted = `td:not([hidden]) > :is(${show === "open" ? FAILING : `.${show || "chip"}`})`;
    let shown = 0;
    for (const { body, text } of repros) {
      const searched = query.has("cases") || !show ? body : body.rows[0];
      body.hidden = !words.every((word) => text.includes(word)) || !searched.querySelector(wanted);
      for (const row of [...body.rows].slice(1)) row.hidden = !query.has("cases");
      shown += !body.hidden;
    }
    document.getElementById("shown").textContent = shown < repros.length ? `${shown} of ${repros.length}` : "";
    document.getElementById("nothing").hidden = shown > 0 || !repros.length;
    return query.toString();
  }

  const given = new URLSearchParams(location.search);
  for (const field of fields) {
    if (field.type === "checkbox") field.checked = given.has(field.name);
    else field.value = given.get(field.name) || "";
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  form.hidden = false;
  apply();
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const query = apply();
    history.replaceState(null, "", query ? `?${query}` : location.pathname);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
    event.preventDefault();
    form.elements.q.focus();
  });
}

// Tab visits rows, and the arrows visit squares: there can be thousands of those.
function arrows(grid) {
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  for (const row of all("tbody tr", grid)) row.querySelector("a")?.removeAttribute("tabindex");
  grid.addEventListener("keydown", (event) => {
    const cell = event.target.closest("tbody td, tbody th");
    if (!cell || !moves[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [down, right] = moves[event.key];
    let [row, column] = [cell.parentNode.rowIndex, cell.cellIndex];
    for (let next; (next = grid.rows[(row += down)]?.cells[(column += right)]); ) {
      const link = next.querySelector("a");
      if (link && next.closest("tbody") && !next.closest("[hidden]")) return link.focus();
    }
  });
}

function openTarget() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (!target?.matches("details")) return;
  for (let fold = target; fold; fold = fold.parentNode.closest("details")) fold.open = true;
  target.scrollIntoView();
}

// A site that is no longer being rebuilt cannot call its own stacks stale.
function markAge(stamp) {
  const days = Math.floor((Date.now() / 1000 - stamp.dataset.written) / 86400);
  if (days < 2) return;
  stamp.append(`, ${days} days ago`);
  stamp.classList.add("flag");
}

all("#filters").forEach((form) => filters(form, document.getElementById("grid")));
all(".grid").forEach(arrows);
all("[data-written]").forEach(markAge);
addEventListener("hashchange", openTarget);
openTarget();
