/** The most of one body that is read, searched or returned. */
export const MAX_BODY_CHARACTERS = 100_000;
const MAX_HEADER_CHARACTERS = 1000;

// Controls, padding, direction overrides, and the tag characters that spell out text which nobody sees.
const UNSEEN =
  /[^\P{Cc}\n\t]|[\u00ad\u180e\u200b\u202a-\u202e\u2060-\u2069\ufeff\ufffc]|\u034f|[\u{e0000}-\u{e0fff}]/gu;
// One joiner or selector is spelling, in Persian or an emoji. A run of them, or one after a space, is not.
const STRAY_JOINERS = /(?:\u200c|\u200d|\p{Variation_Selector}){3,}|(?<=^|[\s\d])[\u200c\u200d]+/gu;

/** Without characters that a reader cannot see, trailing spaces or runs of empty lines. */
export function tidy(text: string): string {
  const unix = text.replace(/\r\n?|[\u2028\u2029]/g, "\n");
  const visible = /[^\n -~]/.test(unix)
    ? unix
        .toWellFormed()
        .replace(UNSEEN, "")
        .replace(STRAY_JOINERS, "")
        .replace(/[\u00a0\u2007\u202f]/g, " ")
    : unix;
  const lines = visible.split("\n").map((line) => line.trimEnd());
  return lines
    .join("\n")
    .replace(/\n{3,}/g, "\n\n")
    .trim();
}

/** Never ends in half a character. */
export function firstCharacters(text: string, count: number): string {
  const last = text.charCodeAt(count - 1);
  return text.slice(0, text.length > count && last >= 0xd800 && last < 0xdc00 ? count - 1 : count);
}

/** A subject, name or address as one line; null if there is none. */
export function headerText(value: unknown): string | null {
  if (typeof value !== "string") return null;
  const line = firstCharacters(value, MAX_HEADER_CHARACTERS);
  return /[^ -~]/.test(line) ? tidy(line).replace(/\s+/g, " ") : line.trim();
}

export function headerTexts(values: unknown[]): string[] {
  return values.flatMap((value) => headerText(value) || []);
}

export function bareMessageId(value: unknown): string | null {
  return headerText(value)?.replace(/^<|>$/g, "") || null;
}
