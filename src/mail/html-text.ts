import { Parser } from "htmlparser2";
import { isLegible, type Look, StyleSheet } from "./html-styles";
import type { BodyText } from "./source";

const MAX_DEPTH = 1000;
const PARAGRAPHS = new Set("p h1 h2 h3 h4 h5 h6 blockquote pre table ul ol dl hr".split(" "));
const LINES = new Set("div tr li dt dd section article header footer address center form caption figure".split(" "));

/** The text that a person would see. One pass and no tree, since the body index reads every message with it. */
export function htmlToText(html: string): BodyText {
  const sheet = new StyleSheet(html);
  const looks: Look[] = [sheet.page];
  const pieces: string[] = [];
  let cut = false;
  let preformatted = 0;
  let quoted = 0;
  // Breaks and spaces are owed rather than written, so that empty elements add none.
  let breaks = 0;
  let gap = "";
  let bullet = "";

  const separate = (tag: string): void => {
    if (PARAGRAPHS.has(tag)) breaks = 2;
    else if (LINES.has(tag)) breaks ||= 1;
    else if (tag === "td" || tag === "th") gap = "\t";
  };
  const write = (text: string): void => {
    const margin = breaks || pieces.length === 0 ? "\n".repeat(breaks) + "> ".repeat(Math.min(quoted, 9)) : gap;
    pieces.push(margin, bullet, text);
    [breaks, gap, bullet] = [0, "", ""];
  };
  const parser = new Parser({
    onopentag(tag, attributes) {
      const look = sheet.lookOf(tag, attributes, looks.at(-1)!);
      if (looks.push(look) - 1 > MAX_DEPTH) {
        cut = true;
        parser.pause();
      }
      if (look.removed) return;
      separate(tag);
      if (tag === "br") breaks = Math.min(2, breaks + 1);
      else if (tag === "li") bullet = "- ";
      else if (tag === "pre") preformatted++;
      else if (tag === "blockquote") quoted++;
    },
    onclosetag(tag) {
      if (looks.length === 1 || looks.pop()!.removed) return;
      separate(tag);
      if (tag === "li") bullet = "";
      else if (tag === "pre") preformatted--;
      else if (tag === "blockquote") quoted--;
    },
    ontext(text) {
      const look = looks.at(-1)!;
      if (look.removed || cut) return;
      if (preformatted && isLegible(look)) return write(text);
      const words = text.trim();
      if (/^\s/.test(text)) gap ||= " ";
      if (!words || !isLegible(look)) return;
      write(words.replace(/\s{2,}|[\t\n\r]/g, " "));
      if (!text.endsWith(words)) gap = " ";
    },
  });
  parser.end(html);
  return { text: pieces.join(""), cut };
}
