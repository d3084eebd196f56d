"use strict";
// Finds pages by a few words, by an issue's URL, or by a pasted error whose paths and numbers differ from ours.

// The share of a line's word pairs, or of the query's, that must be in both.
const LEAST_OVERLAP = 0.6;
// A page is left out if its score is less than this share of the best one.
const LEAST_SHARE_OF_BEST = 0.45;
const LONGEST_QUERY = 200000;
// People write both "RTX 4090" and "RTX4090".
const CARD_AND_NUMBER = /\b(rtx|gtx|rx)(?=\d)/g;

// Returns the pages that fit, the best first, and whether they only come close to the query.
function search(query) {
  const text = query.slice(-LONGEST_QUERY).toLowerCase();
  const { pages } = data.get("search");
  const urls = (text.match(/https?:\/\/\S+/g) ?? []).map(issueOf);
  const linked = pages.filter((page) => page.urls?.some((url) => urls.includes(issueOf(url))));
  if (linked.length || /^\s*https?:\/\/\S+\/\d+([/?#]\S*)?\s*$/.test(text)) return { found: linked, isClose: false };
  const [, project, number] = text.match(/^\s*([\w./-]+)#(\d+)\s*$/) ?? [];
  const isNamed = (url) => issueOf(url).endsWith(`/${project}/issues/${number}`);
  if (project) return { found: pages.filter((page) => page.urls?.some(isNamed)), isClose: false };
  const terms = [...new Set(text.replace(CARD_AND_NUMBER, "$1 ").split(/\s+/))].filter(Boolean);
  const exact = pages.filter((page) => terms.every((term) => haystackOf(page).includes(term)));
  const inTitle = (page) => terms.every((term) => `${page.title} ${page.page}`.toLowerCase().includes(term));
  const close = terms.length > 3 || !exact.length ? closest(text, pages) : [];
  // The words of a long query can all be somewhere in a page that has nothing to do with it.
  if (close.length) return { found: [...new Set([...exact.filter(inTitle), ...close])], isClose: true };
  const inCards = (page) => terms.every((term) => `${page.cards ?? ""}`.toLowerCase().includes(term));
  return { found: exact.sort((a, b) => inTitle(b) - inTitle(a) || inCards(b) - inCards(a)), isClose: false };
}

function haystackOf(page) {
  const texts = [page.title, page.text, page.lines, page.signatures, page.names];
  return (page.haystack ??= texts.flat().join(" ").toLowerCase());
}

// Returns one spelling for the addresses of an issue, its comments and its tabs.
function issueOf(url) {
  const bare = url.toLowerCase().replace(/^https?:\/\/(www\.)?|#.*|[/.,;)>]+$/g, "");
  return bare.replace(/\/(?:issues|pull)\/(\d+).*/, "/issues/$1");
}

// Returns the words of a text, without the folders of its paths, its line numbers and its addresses.
function wordsOf(text) {
  const names = text.split(/\s+/).map((piece) => piece.slice(Math.max(piece.lastIndexOf("/"), piece.lastIndexOf("\\")) + 1));
  return names.join(" ").replace(/\b0x[0-9a-f]+|:\d+|\bline \d+/g, " ").match(/[\p{L}\p{N}_]+/gu) ?? [];
}

// Returns the pairs of neighbouring words, once without numbers and once with them: a shape in a message may differ,
// but a wrong value may be all that tells one bug from another.
function pairsOf(text) {
  const lines = text.toLowerCase().split("\n").map(wordsOf);
  const pairs = (words) => words.slice(1).map((word, place) => `${words[place]} ${word}`);
  return [/^\D/, /^/].map((kept) => new Set(lines.flatMap((words) => pairs(words.filter((word) => kept.test(word))))));
}

let knownPhrases;
// Gives each page its phrases, and returns in how many pages each pair or name occurs.
function preparePhrases(pages) {
  const [common] = pairsOf(data.get("search").boilerplate);
  const counts = new Map();
  for (const page of pages) {
    const phrases = (texts = [], weight) =>
      texts.flatMap((text) => pairsOf(text).map((pairs, kind) => ({ kind, weight, pairs: [...pairs].filter((pair) => !common.has(pair)) })));
    page.phrases = [...phrases(page.lines, 1), ...phrases(page.signatures, 3)];
    page.rareNames = (page.names ?? []).map((name) => name.toLowerCase()).filter((name) => name.length > 7 && name.includes("_"));
    for (const each of new Set([...page.phrases.flatMap((phrase) => phrase.pairs), ...page.rareNames])) {
      counts.set(each, (counts.get(each) ?? 0) + 1);
    }
  }
  return counts;
}

function closest(text, pages) {
  knownPhrases ??= preparePhrases(pages);
  const [asked, words] = [pairsOf(text.replace(/\s+/g, " ")), new Set(wordsOf(text))];
  const rarity = (key) => Math.log(1 + pages.length / knownPhrases.get(key));
  const scoreOf = (page) => {
    const weights = new Map(page.rareNames.filter((name) => words.has(name)).map((name) => [name, 3]));
    for (const { kind, weight, pairs } of page.phrases) {
      const shared = pairs.filter((pair) => asked[kind].has(pair));
      const overlap = shared.length / Math.min(pairs.length, asked[kind].size);
      if (shared.length < 2 || overlap < LEAST_OVERLAP) continue;
      // Many bugs print the same long lines, so a phrase counts by how whole it is, and hardly by its length.
      const each = (weight * (shared.length / pairs.length) ** 2) / Math.sqrt(shared.length);
      for (const pair of shared) weights.set(pair, Math.max(each, weights.get(pair) ?? 0));
    }
    return [...weights].reduce((sum, [key, weight]) => sum + weight * rarity(key), 0);
  };
  const scored = pages.map((page) => [scoreOf(page), page]).filter(([score]) => score > 0).sort(([a], [b]) => b - a);
  return scored.filter(([score]) => score >= scored[0][0] * LEAST_SHARE_OF_BEST).map(([, page]) => page);
}
