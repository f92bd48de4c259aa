/** Reads the file that Mail keeps for each message: a byte count, the message, and a plist. */
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import PostalMime, { type Email } from "postal-mime";
import { codeOf } from "../errors";
import { htmlToText } from "./html-text";
import { tidy } from "./plain-text";
import type { BodyText } from "./source";

export const MAX_FILE_BYTES = 32 << 20;
const MAX_PART_CHARACTERS = 2_000_000;

export interface Emlx {
  message: Buffer;
  /** The file is longer than what was read. */
  cut: boolean;
}

export interface Letter extends BodyText {
  subject: string;
  messageId?: string;
  /** One-time codes that the sender declared in a header. */
  codes: string[];
}

/** `stems` are paths without their ending. Undefined if there is no such file; throws if one cannot be read. */
export function readEmlx(stems: string[], maxBytes: number): Emlx | undefined {
  for (const path of stems.flatMap((stem) => [`${stem}.emlx`, `${stem}.partial.emlx`])) {
    let descriptor: number;
    try {
      descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    } catch (error) {
      if (codeOf(error) === "ENOENT") continue;
      throw error;
    }
    try {
      const { size } = fstatSync(descriptor);
      const bytes = Buffer.allocUnsafe(Math.min(size, maxBytes));
      return unwrap(bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, 0)), size > maxBytes);
    } finally {
      closeSync(descriptor);
    }
  }
  return undefined;
}

function unwrap(file: Buffer, partOfFile: boolean): Emlx {
  const [line, count] = /^ *(\d{1,12}) *\r?\n/.exec(file.toString("latin1", 0, 32)) ?? [];
  if (!line) throw new Error("not an emlx file");
  const end = line.length + Number(count);
  if (partOfFile) return { message: file.subarray(line.length, end), cut: end > file.length };
  // The count can be wrong, so a plist that closes the file says where the message ends.
  const plist = file.lastIndexOf("<?xml");
  const countHolds = plist >= end || end === file.length;
  if (!countHolds && plist > 0 && file.includes("<plist", plist))
    return { message: file.subarray(line.length, plist), cut: false };
  return { message: file.subarray(line.length, end), cut: end > file.length };
}

type Part = { type: "text"; value: string } | { type: "subMessage"; value: Email };

/** The parser's own `text` turns HTML parts into text with their hidden words, so the parts are taken from here. */
interface TextParts {
  textMap: Map<unknown, { plain?: Part[]; html?: Part[] }>;
}

export async function parseLetter({ message, cut }: Emlx): Promise<Letter> {
  const parser = new PostalMime({ maxNestingDepth: 50 });
  const email = await parser.parse(message);
  const pieces: BodyText[] = [];
  for (const { plain = [], html = [] } of (parser as unknown as TextParts).textMap.values()) {
    const hasPlain = plain.some((part) => part.type === "subMessage" || part.value.trim());
    for (const part of hasPlain ? plain : html) pieces.push(render(part, !hasPlain));
  }
  return {
    text: tidy(pieces.map(({ text }) => text).join("\n\n")),
    cut: cut || pieces.some((piece) => piece.cut),
    subject: email.subject ?? "",
    messageId: email.messageId,
    codes: email.otp?.code ? [email.otp.code] : [],
  };
}

function render(part: Part, isHtml: boolean): BodyText {
  if (part.type === "subMessage") {
    const { from, subject = "" } = part.value;
    return { text: `Forwarded message from ${from?.address ?? "an unknown sender"}: ${subject}`, cut: false };
  }
  const start = part.value.slice(0, MAX_PART_CHARACTERS);
  const { text, cut } = isHtml ? htmlToText(start) : { text: start, cut: false };
  return { text, cut: cut || start.length < part.value.length };
}
