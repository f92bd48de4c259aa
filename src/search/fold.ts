// Accents of Latin, Greek and Cyrillic, Hebrew points and Arabic vowels. Marks that make another letter, as in
// Devanagari or kana, stay.
const ACCENTS = /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0610-\u061a\u064b-\u065f\u0670]|\u0640/gu;
const INVISIBLE = /[\p{Default_Ignorable_Code_Point}\ufffc]/gu;
const LOOKALIKES: Record<string, string> = {
  "‘": "'",
  "’": "'",
  ʼ: "'",
  "“": '"',
  "”": '"',
  "„": '"',
  "‐": "-",
  "–": "-",
  "—": "-",
  ß: "ss",
  ς: "σ",
  ı: "i",
  ø: "o",
  ł: "l",
  đ: "d",
  æ: "ae",
  œ: "oe",
};

const folded = new Map<number, string>();
/** Most letters of most scripts, which can then be passed over. */
const foldsToItself = new Uint8Array(0x10000);

function foldCodePoint(codePoint: number): string {
  let result = folded.get(codePoint);
  if (result === undefined) {
    const plain = String.fromCodePoint(codePoint).normalize("NFKD").toLowerCase();
    result = plain
      .replace(ACCENTS, "")
      .replace(INVISIBLE, "")
      .replace(/./gsu, (character) => LOOKALIKES[character] ?? character)
      .normalize("NFC");
    folded.set(codePoint, result);
  }
  return result;
}

/** Text as search compares it: without case, accents, invisible characters or runs of white space. */
export function fold(text: string): string {
  if (!/[^ -~]/.test(text)) return text.toLowerCase().replace(/ {2,}/g, " ");
  const composed = text.normalize("NFC");
  let [result, copied] = ["", 0];
  for (let at = 0; at < composed.length; at++) {
    const unit = composed.charCodeAt(at);
    if (unit < 0x80 || foldsToItself[unit]) continue;
    const codePoint = composed.codePointAt(at)!;
    const replacement = foldCodePoint(codePoint);
    if (replacement === composed[at] && codePoint === unit && (unit & 0xf800) !== 0xd800) foldsToItself[unit] = 1;
    result += composed.slice(copied, at) + replacement;
    if (codePoint !== unit) at++;
    copied = at + 1;
  }
  return (result + composed.slice(copied)).toLowerCase().replace(/\s{2,}|[^\S ]/g, " ");
}

/** A name as people mean it, for comparing one spelling with another. */
export function foldName(name: string): string {
  return fold(name).trim();
}

/** What survives a trip through Messages, which may change quotes, spacing, joiners and composition. */
export function loosely(text: string): string {
  return text
    .normalize("NFC")
    .replace(INVISIBLE, "")
    .replace(/[‘’“”]/g, (quote) => LOOKALIKES[quote]!)
    .replace(/\s+/g, " ")
    .trim();
}
