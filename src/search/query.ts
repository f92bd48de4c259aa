import { invalidInput } from "../errors";
import { fold } from "./fold";

const MAX_TERMS = 32;

/** Folded words and quoted phrases, all of which must occur. A quote with no partner is an ordinary character. */
export function parseQuery(query: string): string[] {
  const found = Array.from(fold(query).matchAll(/"([^"]*)"|\S+/g), ([word, phrase]) => (phrase ?? word).trim());
  const terms = [...new Set(found)].filter(Boolean);
  if (terms.length === 0) throw invalidInput("The query has nothing to search for", "Give at least one character.");
  if (terms.length > MAX_TERMS) {
    throw invalidInput(`The query has more than ${MAX_TERMS} words`, "Use fewer words, or quote them as one phrase.");
  }
  return terms;
}

export function matchesAll(text: string, terms: string[]): boolean {
  const haystack = fold(text);
  return terms.every((term) => haystack.includes(term));
}
