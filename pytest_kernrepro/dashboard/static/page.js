"use strict";
// What every page does: it keeps the visitor's place, opens a linked result, and owns up to its age.

function rememberPlace(event) {
  const link = event.target.closest("a[href]");
  if (!link) return;
  const open = all("details").flatMap((fold, number) => (fold.open ? [number] : []));
  history.replaceState({ top: scrollY, link: [...document.links].indexOf(link), open }, "");
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target?.matches("details")) return;
  for (let fold = target; fold; fold = fold.parentNode.closest("details")) fold.open = true;
  target.scrollIntoView();
  target.firstElementChild.focus({ preventScroll: true });
}

// A site that is no longer being rebuilt cannot call its own stacks stale.
function warnOfAge(stamp) {
  const days = Math.floor((Date.now() / 1000 - stamp.dataset.written) / 86400);
  if (days < 2) return;
  const warning = t("This site was written {number} days ago, so it may be out of date.", { number: days });
  document.querySelector("main").prepend(element("p", { class: "notice" }, warning));
}

// The other language opens with the same filters.
for (const link of all(".language")) {
  const page = link.getAttribute("href");
  for (const type of ["pointerenter", "focus", "click"]) {
    link.addEventListener(type, () => (link.href = page + location.search + location.hash));
  }
}
all("[data-written]").forEach(warnOfAge);
document.addEventListener("click", rememberPlace);
addEventListener("hashchange", () => (history.state ? restorePlace() : openTarget()));
if (history.state && performance.getEntriesByType("navigation")[0]?.type === "back_forward") restorePlace();
else {
  history.replaceState(null, "");
  openTarget();
}
