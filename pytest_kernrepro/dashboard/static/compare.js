"use strict";
// Draws the comparison of the two sides that the address names.

const FIRST_ROWS = 100;
const SHORTEST_ID = 4;
const sidesForm = document.getElementById("sides");
const sideSelects = all("select", sidesForm);
const reproducers = new Map(data.get("reproducers").map(([id, page, title, workarounds]) => [id, { page, title, workarounds }]));

function loadSide(select) {
  const { file } = select.selectedOptions[0].dataset;
  if (data.has(file)) return data.get(file);
  return new Promise((resolve, reject) => {
    const script = element("script", { src: document.body.dataset.top + file });
    script.onload = () => resolve(data.get(file));
    script.onerror = reject;
    document.head.append(script);
  });
}

const chip = (kind, word = kind) => element("span", { class: `chip ${kind}` }, t(word));
const flag = (text) => text && element("span", { class: "flag" }, text);

function outcomeCell(label, result, side) {
  const cell = element("td", { class: "whole", "data-label": label });
  if (!result) return cell.append(element("small", {}, t("not run"))), cell;
  const parts = [
    chip(result.verdict, result.verdict === "pass" && result.mode === "compile" ? "compiles" : result.verdict),
    isFailing(result) && result.ending && element("small", {}, `(${result.ending})`),
    flag(result.configs === "first" && t("first config")),
    flag(result.build && result.key !== side.key && t("from build {build}", { build: result.build })),
  ];
  for (const part of parts.filter(Boolean)) cell.append(part, " ");
  return cell;
}

function caseCell({ repro, name }, note) {
  const { page, title } = reproducers.get(repro);
  const under = element("span", { class: "under" }, element("small", { class: "id" }, `${repro}::${name}`), flag(note));
  return element("td", { class: "wide" }, element("a", { href: page }, title), under);
}

// A long table starts with its first rows, and a button for the others.
function section(id, title, heads, items, cellsOf) {
  if (!items.length) return "";
  const rows = (some) => some.map((item) => element("tr", {}, cellsOf(item)));
  const body = element("tbody", {}, rows(items.slice(0, FIRST_ROWS)));
  const head = element("thead", {}, element("tr", {}, heads.map((text) => element("th", {}, text))));
  const more = items.length > FIRST_ROWS && element("button", { type: "button" }, t("Show all {number}", { number: items.length }));
  if (more) {
    more.onclick = () => {
      for (const row of rows(items.slice(FIRST_ROWS))) body.append(row);
      body.rows[FIRST_ROWS].querySelector("a")?.focus();
      more.remove();
    };
  }
  const heading = element("h2", {}, `${title} `, element("small", {}, String(items.length)));
  return element("section", { id }, heading, element("div", { class: "card" }, element("table", { class: "list" }, head, body), more));
}

function summaryOf(found) {
  const counts = CHANGE_ORDER.map((kind) => [kind, found.changes.filter((each) => each.kind === kind).length]);
  const changed = counts.filter(([, number]) => number).map(([kind, number]) => `${number} ${t(kind)}`).join(t(", "));
  const left = found.onlyA.length + found.onlyB.length + found.incomparable.length;
  const failingOnlyInB = [...found.onlyB, ...found.incomparable].filter((pair) => !isClean(pair.after)).length;
  const headline = !found.compared
    ? t("No case has verdicts on both sides that can be compared.")
    : found.worse
      ? t("B is worse.")
      : t("B is no worse in the cases that both sides ran.");
  const sentences = [
    found.compared && t("Cases compared: {number}.", { number: found.compared }),
    found.compared && (changed ? t("Changes: {changes}.", { changes: changed }) : t("No case changed.")),
    left && t("Cases that could not be compared: {number}.", { number: left }),
    failingOnlyInB && t("Of those, B fails in {number}.", { number: failingOnlyInB }),
  ];
  const unlike = !found.sameMode
    ? t("A and B run in different modes, so a difference here need not be a fix or a break.")
    : !found.sameHardware && t("A and B are for different hardware, so a difference here need not be a fix or a break.");
  const state = found.worse ? "back" : found.compared && !failingOnlyInB && !unlike ? "fixed" : "untried";
  const parts = [element("h2", {}, headline), element("p", {}, sentences.filter(Boolean).join(" ")), unlike && element("p", { class: "hint" }, unlike)];
  return element("div", { class: `card answer ${state}` }, parts);
}

function tablesOf(found, a, b) {
  const sides = (before, after) => [outcomeCell("A", before, a), outcomeCell("B", after, b)];
  const uncompared = (pair) => [caseCell(pair), ...sides(pair.before ?? pair.lastA, pair.after ?? pair.lastB)];
  const change = (pair) => [element("td", {}, chip(pair.kind)), caseCell(pair, noteOn(pair.before, pair.after)), ...sides(pair.before, pair.after)];
  const version = (label, value) => element("td", { class: "id", "data-label": label }, value || t("none"));
  const component = ([name, before, after]) => [element("td", { class: "wide" }, name), version("A", before), version("B", after)];
  const heads = [t("Case"), "A", "B"];
  return [
    section("changes", t("What changed"), [t("Change"), ...heads], found.changes, change),
    section("unneeded", t("Workarounds that B no longer needs"), [t("Case")], found.unneeded, (each) => [caseCell(each)]),
    section("only-b", t("Only B ran these"), heads, found.onlyB, uncompared),
    section("only-a", t("Only A ran these"), heads, found.onlyA, uncompared),
    section("incomparable", t("One side compiled only first configurations"), heads, found.incomparable, uncompared),
    section("components", t("Components that differ"), [t("Component"), "A", "B"], found.components, component),
  ];
}

let drawings = 0;
async function draw() {
  const drawing = ++drawings;
  const show = (summary, tables = []) => {
    if (drawing !== drawings) return; // the visitor has chosen again in the meantime
    document.getElementById("verdict").replaceChildren(summary);
    document.getElementById("comparison").replaceChildren(...tables);
  };
  const notice = (text) => show(element("p", { class: "notice" }, text));
  const unknown = sideSelects.find(isUnknown);
  if (unknown) return notice(t("These results have no single stack or build called “{name}”.", { name: unknown.value }));
  if (sideSelects.some((select) => !select.value)) return show("");
  const sides = await Promise.all(sideSelects.map(loadSide)).catch(() => null);
  if (!sides) return notice(t("The results of one side could not be loaded."));
  const found = compareSides(...sides, (repro) => reproducers.get(repro).workarounds);
  show(summaryOf(found), tablesOf(found, ...sides));
}

function chooseSide(select, name) {
  const builds = all("[data-build]", select).filter((option) => option.value.startsWith(name.toLowerCase()));
  choose(select, name, (option) => name.length >= SHORTEST_ID && builds.length === 1 && option === builds[0]);
}

function redraw() {
  setAddress(new URLSearchParams([...new FormData(sidesForm)].filter(([, value]) => value)));
  draw();
}

for (const select of sideSelects) chooseSide(select, new URLSearchParams(location.search).get(select.name) ?? "");
sidesForm.addEventListener("input", redraw);
document.getElementById("swap").addEventListener("click", () => {
  const names = sideSelects.map((select) => select.value).reverse();
  sideSelects.forEach((select, place) => chooseSide(select, names[place]));
  redraw();
});
draw().then(restorePlace);
