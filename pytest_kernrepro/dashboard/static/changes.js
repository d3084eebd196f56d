"use strict";
// Compares two sides by the rules of history/compare.py and history/timeline.py. A test holds it to `kernrepro diff`.

const CHANGE_ORDER = ["regressed", "broken", "changed", "flaky", "fixed"];
const isClean = (result) => ["pass", "fixed"].includes(result.verdict);
const isFailing = (result) => ["xfail", "regressed", "fail", "changed"].includes(result.verdict);
const isDescribed = (result) => ["xfail", "regressed"].includes(result.verdict);
const isPartial = (result) => result.configs === "first" && (isClean(result) || result.verdict === "skip");

// Returns a side's cases by name, each with its last result, its last observed one, and its last one that was not partial.
function casesOf(side) {
  const results = side.results.map(([place, verdict, role, ending, expected, checksum, declaredFlaky, configs, source, script]) => (
    { ...side.places[place], verdict, role, ending, expected, checksum, declaredFlaky, configs, source, script }
  ));
  return new Map(side.cases.flatMap(([repro, cases]) => cases.map(([name, last, observed, full]) => [
    JSON.stringify([repro, name]),
    { repro, name, last: results[last], observed: results[observed], full: results[full] },
  ])));
}

function areComparable(before, after) {
  if (isPartial(after)) return isClean(before);
  return !isPartial(before) || isClean(after) || after.configs === "first";
}

function kindOfChange(before, after) {
  if (after.verdict === "flaky") return before.verdict === "flaky" || (isFailing(before) && after.declaredFlaky) ? null : "flaky";
  if (isClean(after)) return isFailing(before) || (before.declaredFlaky && before.verdict === "flaky") ? "fixed" : null;
  if (before.verdict === "flaky") return after.verdict === "xfail" ? null : "broken";
  if (isClean(before)) return after.verdict === "regressed" ? "regressed" : "broken";
  return failsDifferently(before, after) ? "changed" : null;
}

function failsDifferently(before, after) {
  const described = isDescribed(before) + isDescribed(after);
  if (before.ending && after.ending && before.ending !== after.ending) return !(described === 2 && before.expected === after.expected);
  if (described === 2) return before.expected !== after.expected && before.source === after.source;
  if (described === 0) return Boolean(before.checksum && after.checksum) && before.checksum !== after.checksum;
  return before.expected === after.expected;
}

function noteOn(before, after) {
  if (before.stack === after.stack && before.track !== after.track) return t("other hardware under the same stack name");
  const rebuilt = before.key !== after.key;
  if (before.script !== after.script) return rebuilt ? t("script edited, and build changed") : t("script edited");
  return rebuilt ? "" : t("same build and script");
}

function isWorse({ kind, before, after }) {
  if (kind === "flaky") return isClean(before);
  return kind !== "fixed" && !(kind === "changed" && after.verdict === "xfail");
}

// `workaroundsOf` gives a reproducer's workarounds, each as its name and the hash of a script that had it.
function unneededWorkarounds(pairs, keyOfB, workaroundsOf) {
  const now = (pair) => pair.after && (!isClean(pair.after) || (pair.isCompared && pair.after.key === keyOfB)) && pair.after;
  const failed = pairs.filter(({ before }) => before?.role === "bug" && isFailing(before));
  const cured = new Set(failed.map((pair) => pair.repro));
  for (const pair of failed) if (now(pair)?.script !== pair.before.script) cured.delete(pair.repro);
  for (const pair of pairs) if (now(pair)?.role === "bug" && !isClean(pair.after)) cured.delete(pair.repro);
  return [...cured].flatMap((repro) => {
    const scripts = new Set(pairs.filter((pair) => pair.repro === repro && now(pair)).map((pair) => pair.after.script));
    const names = workaroundsOf(repro).filter(([, script]) => scripts.has(script)).map(([name]) => name);
    return [...new Set(names)].map((name) => ({ repro, name }));
  });
}

function compareSides(a, b, workaroundsOf) {
  const [inA, inB] = [casesOf(a), casesOf(b)];
  const pairs = [...new Set([...inA.keys(), ...inB.keys()])].map((key) => {
    const [old, now] = [inA.get(key), inB.get(key)];
    let [before, after] = [old?.observed, now?.observed];
    if (before && after && isPartial(before) && after.configs === "all") before = old.full ?? before;
    const isCompared = Boolean(before && after) && areComparable(before, after);
    return { ...(old ?? now), lastA: old?.last, lastB: now?.last, before, after, isCompared, kind: isCompared && kindOfChange(before, after) };
  });
  const compared = pairs.filter((pair) => pair.isCompared);
  const distinct = (name) => new Set(compared.flatMap((pair) => [pair.before[name], pair.after[name]]).filter((each) => each !== null)).size;
  const changes = compared.filter((pair) => pair.kind).sort((x, y) => CHANGE_ORDER.indexOf(x.kind) - CHANGE_ORDER.indexOf(y.kind));
  const [old, now] = [a, b].map((side) => new Map(a.components && b.components ? side.components : []));
  const components = [...new Set([...now.keys(), ...old.keys()])].map((name) => [name, old.get(name) ?? null, now.get(name) ?? null]);
  const sameMode = distinct("mode") < 2;
  return {
    compared: compared.length,
    changes,
    worse: changes.some(isWorse),
    sameMode,
    sameHardware: distinct("track") < 2 || distinct("hardware") < 2,
    components: components.filter(([, before, after]) => before !== after),
    unneeded: sameMode && distinct("track") <= distinct("stack") ? unneededWorkarounds(pairs, b.key, workaroundsOf) : [],
    onlyA: pairs.filter((pair) => pair.before && !pair.after),
    onlyB: pairs.filter((pair) => pair.after && !pair.before).sort((x, y) => isClean(x.after) - isClean(y.after)),
    incomparable: pairs.filter((pair) => pair.before && pair.after && !pair.isCompared),
  };
}
