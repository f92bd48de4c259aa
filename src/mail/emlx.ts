/** Reads the file that Mail keeps for each message: a byte count, the message, and a plist. */
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import PostalMime, { type Email } from "postal-mime";
import { codeOf } from "../errors";
import { htmlToText } from "./html-text";
import { tidy } from "./plain-text";
import type { BodyText } from "./source";

export const MAX_FILE_BYTES = 32 << 20;
/** Of all its text parts together, before HTML is turned into text. */
const MAX_SOURCE_CHARACTERS = 2_000_000;
const ENCRYPTED = /^application\/(x-)?(pkcs7-mime|pgp-encrypted)$/;

export interface Emlx {
  message: Buffer;
  /** The file is longer than what was read. */
  cut: boolean;
}

interface Letter extends BodyText {
  subject: string;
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
  if (end !== file.length && plist >= line.length && file.includes("<plist", plist))
    return { message: file.subarray(line.length, plist), cut: false };
  return { message: file.subarray(line.length, end), cut: end > file.length };
}

type Part = { type: "text"; value: string } | { type: "subMessage"; value: Email };

/** The parser's own `text` turns HTML parts into text with their hidden words, so the parts are taken from here. */
interface TextParts {
  textMap: Map<unknown, { plain?: Part[]; html?: Part[] }>;
}

/** Mail leaves this header on a part whose content it keeps elsewhere, or has not downloaded. */
function hasTextStub(message: Buffer): boolean {
  return message
    .toString("latin1")
    .split(/\n\r?\n/)
    .some(
      (headers) =>
        /^x-apple-content-length:/im.test(headers) &&
        /^content-type:\s*text\/(plain|html)/im.test(headers) &&
        !/^content-disposition:\s*attachment/im.test(headers),
    );
}

/** Throws if the message is too intricate to parse, or its text is not in the file. */
export async function parseLetter({ message, cut }: Emlx): Promise<Letter> {
  const parser = new PostalMime({ maxNestingDepth: 50 });
  const email = await parser.parse(message);
  const pieces: BodyText[] = [];
  let room = MAX_SOURCE_CHARACTERS;
  for (const { plain = [], html = [] } of (parser as unknown as TextParts).textMap.values()) {
    const hasPlain = plain.some((part) => part.type === "subMessage" || part.value.trim());
    for (const part of hasPlain ? plain : html) {
      const source = part.type === "text" ? part.value : forwardingLine(part.value);
      const start = source.slice(0, room);
      room -= start.length;
      const piece = hasPlain || part.type !== "text" ? { text: start, cut: false } : htmlToText(start);
      pieces.push({ text: piece.text, cut: piece.cut || start.length < source.length });
    }
  }
  const text = tidy(pieces.map((piece) => piece.text).join("\n\n"));
  if (!text && message.includes("X-Apple-Content-Length") && hasTextStub(message)) throw new Error("not downloaded");
  return {
    text,
    cut:
      cut ||
      pieces.some((piece) => piece.cut) ||
      (!text && email.attachments.some(({ mimeType }) => ENCRYPTED.test(mimeType))),
    subject: email.subject ?? "",
    codes: email.otp?.code ? [email.otp.code] : [],
  };
}

function forwardingLine({ from, subject = "" }: Email): string {
  return `Forwarded message from ${from?.address ?? "an unknown sender"}: ${subject}`;
}

export async function messageIdOf({ message }: Emlx): Promise<string | undefined> {
  const headers = message.subarray(0, /\n\r?\n|$/.exec(message.toString("latin1"))!.index + 1);
  return (await PostalMime.parse(headers)).messageId;
}
