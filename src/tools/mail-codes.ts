import { MASKED_CODE, maskOneTimeCodes } from "../messages/one-time-codes";

/** How near the wording must be. A footer's "never share your password" says nothing of an invoice's number. */
const NEARBY_CHARACTERS = 600;
const STANDS_OUT = /(?:^|: ?)[\d -]{4,9}\.?$/;
/** Set alone on a line: digits spaced out or each in a box, or capitals with digits. */
const DISPLAYED_CODE = /^\s*(?:(?:\d[ \t]){3,7}\d|(?=[A-Z-]*\d)[A-Z\d]{3,10}(?:-[A-Z\d]{3,5})?)$/;

/** Keeps its words, but has nothing left to mask, so that its length stays the same. */
function withoutDigits(text: string): string {
  return text.replace(/2fa/gi, "mfa").replace(/\d/g, "x").replace(/\s+/g, " ");
}

function couldHoldCode(line: string): boolean {
  const announced = `Your code is ${line}`;
  return DISPLAYED_CODE.test(line) || maskOneTimeCodes(announced, [], true) !== announced;
}

/** Masks each line of a mail as a message would be, given the subject and the words around that line. */
export function maskMailCodes(text: string, subject = ""): string {
  if (!/\d/.test(text)) return text;
  // Most mail has no such wording anywhere, which one pass shows.
  const everything = `${subject} ${text.replace(/\s{2,}|\n/g, " ")} 0000`;
  if (maskOneTimeCodes(everything, [], true) === everything) return text;
  let end = -1;
  const lines = text.split("\n").map((line) => {
    const start = end + 1;
    end = start + line.length;
    if (!/\d/.test(line) || !couldHoldCode(line)) return line;
    const around = text.slice(Math.max(0, start - NEARBY_CHARACTERS), end + NEARBY_CHARACTERS);
    const justBefore = text.slice(Math.max(0, start - 40), start);
    const context = withoutDigits(`${subject.slice(0, 300)} ${around} . ${justBefore} `);
    const mask = (words: string): string =>
      maskOneTimeCodes(context + words, [], STANDS_OUT.test(words)).slice(context.length);
    return DISPLAYED_CODE.test(line) && mask("0000") === MASKED_CODE ? MASKED_CODE : mask(line);
  });
  return lines.join("\n");
}
