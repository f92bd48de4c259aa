import { RE2JS } from "re2js";
import { BadValue, type ParseContext } from "./field";

export interface Pattern {
  text: string;
  regex: RE2JS;
}

export const HIDDEN = "[hidden]";
const MAX_PATTERN_LENGTH = 500;
const MAX_MASKS = 20;

export const COMMON_SECRETS = [
  "(?i)-----BEGIN [A-Z ]*PRIVATE KEY",
  "\\b[sr]k[-_](?:live_|test_)?[A-Za-z0-9_-]{20,}",
  "\\b(?:gh[pousr]_|github_pat_|glpat-|npm_|hf_)[A-Za-z0-9_-]{20,}",
  "\\b(?:AKIA|ASIA)[0-9A-Z]{16}\\b",
  "\\bAIza[0-9A-Za-z_-]{35}",
  "\\bxox[abeprs]-[A-Za-z0-9-]{10,}",
  "\\beyJ[A-Za-z0-9_-]{10,}\\.eyJ[A-Za-z0-9_-]{10,}",
  "://[^\\s:@/]+:[^\\s:@/]{6,}@",
];

export function parsePattern(text: string, context: Pick<ParseContext, "spend">): Pattern {
  if (text === "" || text.length > MAX_PATTERN_LENGTH) {
    throw new BadValue(`has a pattern that is empty or over ${MAX_PATTERN_LENGTH} characters`, "Remove or split it.");
  }
  let regex: RE2JS;
  try {
    regex = RE2JS.compile(text);
  } catch {
    throw new BadValue(
      "has a pattern that is not RE2 syntax",
      "Check its brackets and repeats. RE2 has no look-around or back-references.",
    );
  }
  context.spend(regex.programSize());
  return { text, regex };
}

/** Without the invisible and full-width characters that could hide a match. */
function unobscured(text: string): string {
  const visible = text.replace(/[\p{Default_Ignorable_Code_Point}\p{Cf}]|(?![\t\n\r])\p{Cc}/gu, "");
  // A few characters expand to whole phrases, which would multiply the work and spell no secret.
  return visible
    .replace(/[^\0-\x7f]/gu, (one) => (one.normalize("NFKC").length > 3 ? one : one.normalize("NFKC")))
    .normalize();
}

/** The index of the first pattern that the text matches, or -1. */
export function firstMatching(patterns: Pattern[], text: string): number {
  const forms = [...new Set([text, unobscured(text)])];
  return patterns.findIndex(({ regex }) => forms.some((form) => regex.test(form)));
}

/** Hides each word that a match touches. A pattern often finds only a secret's start, so a key's block goes whole. */
export function mask(patterns: Pattern[], text: string): string {
  if (firstMatching(patterns, text) < 0) return text;
  let masked = patterns.some(({ regex }) => regex.test(unobscured(text))) ? unobscured(text) : text;
  let budget = MAX_MASKS;
  for (const { regex } of patterns) {
    const source = masked;
    const matcher = regex.matcher(source);
    let from = 0;
    masked = "";
    while (from < source.length && matcher.find(from)) {
      let [start, end] = [matcher.start(), Math.max(matcher.end(), matcher.start() + 1)];
      while (start > from && /[^\s"'=]/.test(source[start - 1]!)) start--;
      while (end < source.length && /[^\s"']/.test(source[end]!)) end++;
      masked += source.slice(from, start) + HIDDEN;
      from = --budget <= 0 || /BEGIN|PRIVATE KEY/i.test(source.slice(start, end)) ? source.length : end;
    }
    masked += source.slice(from);
  }
  return masked;
}
