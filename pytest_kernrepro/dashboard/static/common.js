"use strict";
// What the other scripts share. They are plain scripts, because a page that is opened as a file cannot load modules.

const data = (window.kernreproData ??= new Map());
const phrases = new Map(data.get("phrases"));

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Returns the phrase in the page's language, with the values in its {fields}.
function t(phrase, values = {}) {
  return (phrases.get(phrase) ?? phrase).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

// A child that is a string becomes text, and never markup.
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

// Sets a select to the option that the text names, in any letter case. A text that names none is kept as a new
// option, marked unknown, so that the page never answers another question than the one in its address.
function choose(select, text, alsoFits = () => false) {
  const [options, wanted] = [[...select.options], text.trim().toLowerCase()];
  const spellings = (option) => [option.value, option.text, ...(option.dataset.aliases?.split(",") ?? [])];
  const found =
    options.find((option) => option.value === text) ??
    options.find((option) => spellings(option).some((each) => each.toLowerCase() === wanted)) ??
    options.find((option) => alsoFits(option, wanted)) ??
    select.appendChild(element("option", { value: text, "data-unknown": "" }, text));
  found.selected = true;
}

const isUnknown = (select) => select.selectedOptions[0].hasAttribute("data-unknown");

// Puts the visitor's choices in the address without adding to the browser's history.
function setAddress(query, fragment = "") {
  history.replaceState(history.state, "", location.pathname + (String(query) && `?${query}`) + fragment);
}

// Goes back to where the visitor was when they left this page. A page that draws itself late calls it again.
function restorePlace() {
  const place = history.state;
  if (!place) return;
  all("details").forEach((fold, number) => (fold.open = place.open.includes(number)));
  document.links[place.link]?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}
