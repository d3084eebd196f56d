"use strict";
// Applies the first page's search and filters. They live in the address, so that a view can be sent to somebody.

// A bug that was never run on its vendor is open too, or a vendor with no results would seem to have none.
const OPEN = ["xfail", "regressed", "fail", "changed", "flaky", "unrun"];
// A longer search goes after the # of the address, which is never sent to a server.
const LONGEST_IN_QUERY = 300;
const MOST_OTHER_PAGES = 30;

const [form, grid] = [document.getElementById("filters"), document.getElementById("grid")];
const selects = all("#choices select");
const columns = all(".stacks [data-stack]", grid);
const bugs = [...grid.tBodies].map((body) => ({ body, page: body.querySelector("a").getAttribute("href") }));

function showColumns(query) {
  const rows = [...grid.rows].slice(1);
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

// Returns a selector for the squares that the verdict filter asks for. Without one, a skip is not worth showing.
function squaresFor(show) {
  const cell = `td:not([hidden])${show === "compiles" ? ".compile" : ""}`;
  if (!show) return `${cell} > .chip:not(.skip)`;
  const verdicts = { open: OPEN, compiles: ["pass"] }[show] ?? [show];
  return verdicts.map((each) => `${cell} > .${each}, ${cell}[data-others~="${each}"]`).join();
}

// Shows or hides the parts of one bug's rows, and returns whether the bug fits the filters.
function filterBug(body, query) {
  const [first, ...cases] = body.rows;
  const states = all(".state", first);
  for (const each of states) each.hidden = query.has("vendor") && ![undefined, query.get("vendor")].includes(each.dataset.vendor);
  const shown = states.filter((each) => !each.hidden);
  const squares = squaresFor(query.get("show"));
  // A verdict that only a single case has would be hard to find without that case's row.
  const isInCase = query.has("show") && !first.querySelector(squares.replace(/,[^,]*data-others[^,]*/g, ""));
  for (const row of cases) row.hidden = !query.has("cases") && !(isInCase && row.querySelector(squares));
  if (query.has("state") && !shown.some((each) => each.classList.contains(query.get("state")))) return false;
  if (query.has("show") || query.has("mode") || query.has("stack")) return body.querySelector(squares) !== null;
  return !query.has("vendor") || shown.some((each) => each.dataset.vendor) || first.querySelector(squares) !== null;
}

function showOtherPages(pages) {
  const section = document.getElementById("elsewhere");
  const kinds = { bug: t("Bug"), "test file": t("Test file"), kernel: t("Kernel") };
  const item = (each) => element("li", { class: "spread" }, element("a", { href: each.page }, each.title), element("small", {}, kinds[each.kind]));
  const rest = pages.length - MOST_OTHER_PAGES;
  const more = rest > 0 ? [element("li", {}, t("and {number} more", { number: rest }))] : [];
  section.querySelector("ul").replaceChildren(...pages.slice(0, MOST_OTHER_PAGES).map(item), ...more);
  section.hidden = !pages.length;
}

function showCount(shown, unknown, others, isClose) {
  const count = shown < bugs.length ? t("{shown} of {all}", { shown, all: bugs.length }) : "";
  document.getElementById("shown").textContent = count + (isClose && shown ? t(", the closest to your text first") : "");
  const nothing = document.getElementById("nothing");
  nothing.hidden = shown > 0 || !bugs.length;
  nothing.firstChild.textContent = unknown
    ? t("Nothing matches: “{value}” is not a known value of the filter “{filter}”.", { value: unknown.value, filter: unknown.ariaLabel })
    : others
      ? t("No row of the grid matches, but the pages below do.")
      : t("Nothing matches.");
  grid.hidden = !shown;
}

let order = bugs;
function applyFilters() {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  const unknown = selects.find(isUnknown);
  const { found, isClose } = query.has("q") ? search(query.get("q")) : {};
  const rank = new Map(found?.map((each, place) => [each.page, place]));
  showColumns(query);
  for (const { body, page } of bugs) body.hidden = Boolean(unknown) || (found && !rank.has(page)) || !filterBug(body, query);
  const shown = bugs.filter(({ body }) => !body.hidden);
  if (found) shown.sort((a, b) => rank.get(a.page) - rank.get(b.page));
  if (found || order !== bugs) grid.append(...(order = found ? shown : bugs).map(({ body }) => body));
  const inGrid = new Set(bugs.map(({ page }) => page));
  const others = unknown ? [] : (found ?? []).filter((each) => !inGrid.has(each.page));
  showOtherPages(others);
  showCount(shown.length, unknown, others.length, isClose);
  document.getElementById("summary").hidden = query.has("q");
  grid.classList.toggle("every", query.has("show") || query.has("stack"));
  fitGrid(grid);
  return query;
}

function readAddress() {
  const given = new URLSearchParams(`${location.hash.slice(1)}&${location.search.slice(1)}`);
  const valueOf = (name) => [...given].find(([key]) => key.toLowerCase() === name)?.[1];
  form.elements.q.value = (valueOf("q") ?? "").replace(/[\r\n]+/g, " ");
  form.elements.cases.checked = ![undefined, "0", "false"].includes(valueOf("cases")?.toLowerCase());
  for (const select of selects) choose(select, valueOf(select.name) ?? "");
}

function writeAddress(query) {
  const q = query.get("q") ?? "";
  if (q.length <= LONGEST_IN_QUERY) return setAddress(query);
  query.delete("q");
  setAddress(query, `#${new URLSearchParams({ q: q.slice(-LONGEST_QUERY) })}`);
}

readAddress();
form.hidden = document.getElementById("choices").hidden = false;
const asked = applyFilters();
// A link with a filter is about the grid. A search needs no scrolling, because it hides what lies above the grid.
if (String(asked) && !asked.has("q")) document.getElementById("verdicts").scrollIntoView();
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("input", () => writeAddress(applyFilters()));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("[type=search]")) return;
  event.preventDefault();
  form.elements.q.focus();
});
