/** From files to text that an agent may have. Reading and indexing share it, so search finds only what can be read. */
import { type Emlx, MAX_FILE_BYTES, messageIdOf, parseLetter, readEmlx } from "../mail/emlx";
import type { MessageFile } from "../mail/file-source";
import { firstCharacters, MAX_BODY_CHARACTERS } from "../mail/plain-text";
import { finishShelf } from "../mail/shelves";
import { sketchOf } from "../mail/sketch";
import type { BodyText } from "../mail/source";
import type { Loaded } from "../mail/text-store";
import { MASKED_CODE } from "../messages/one-time-codes";
import { BlockBuilder } from "../search/block";
import { maskMailCodes } from "../tools/mail-codes";

const MASKING_MARGIN = 1000;
const HEADER_BYTES = 64 << 10;
const builder = new BlockBuilder();

export async function bodyOf(emlx: Emlx): Promise<BodyText> {
  const { text, cut, subject, codes } = await parseLetter(emlx);
  const start = text.slice(0, MAX_BODY_CHARACTERS + MASKING_MARGIN);
  const masked = maskMailCodes(
    codes.reduce((rest, code) => rest.replaceAll(code, MASKED_CODE), start),
    subject,
  );
  const longest = Math.max(text.length, masked.length);
  return { text: firstCharacters(masked, MAX_BODY_CHARACTERS), cut: cut || longest > MAX_BODY_CHARACTERS };
}

export async function readBody(stems: string[]): Promise<BodyText | undefined> {
  try {
    const emlx = readEmlx(stems, MAX_FILE_BYTES);
    return emlx && (await bodyOf(emlx));
  } catch {
    return undefined;
  }
}

export async function readMessageId(stems: string[]): Promise<string | undefined> {
  try {
    const emlx = readEmlx(stems, HEADER_BYTES);
    return emlx && (await messageIdOf(emlx));
  } catch {
    return undefined;
  }
}

export async function shelve(files: MessageFile[]): Promise<Loaded> {
  const shelved: MessageFile[] = [];
  const cut: number[] = [];
  builder.reset();
  for (const file of files) {
    const body = await readBody(file.stems);
    if (!body) continue;
    builder.addText(body.text);
    shelved.push(file);
    if (body.cut) cut.push(file.id);
  }
  if (shelved.length === 0) return { shelves: [], cut };
  const shelf = finishShelf(builder, shelved);
  return { shelves: [{ ...shelf, sketch: sketchOf(shelf.block, shelf.ids, shelf.dates) }], cut };
}
