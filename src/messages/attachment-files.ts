import { realpathSync, statSync } from "node:fs";
import { ImsgcError } from "../errors";
import { expandHome, isWithin, type Paths } from "../paths";
import type { Attachment } from "./message";

const MAX_IMAGE_BYTES = 64 << 20;
const MAX_IMAGE_PIXELS = 100_000_000;
/** Models scale anything larger down themselves. */
const LONGEST_EDGE = 1568;
const MAX_TEXT_BYTES = 30_000;

export interface AttachmentContent {
  path?: string;
  image?: { data: string; mimeType: string };
  text?: string;
  truncated?: true;
  note?: string;
}

export async function readAttachment(attachment: Attachment, paths: Paths): Promise<AttachmentContent> {
  const path = locate(attachment, paths);
  const file = Bun.file(path);
  const { note, ...content } = await present(attachment.type ?? file.type, file.size, async () => file);
  return { path, ...content, note: note && `${note}; it is at \`path\`.` };
}

/** A download stays in memory, so a file that cannot be shown is not fetched. */
export async function readRemoteAttachment(
  { type, name, bytes }: Attachment,
  download: () => Promise<Blob>,
): Promise<AttachmentContent> {
  const { note, ...content } = await present(type ?? Bun.file(name).type, bytes, download);
  return { ...content, note: note && `${note}; it stays on the BlueBubbles server's Mac.` };
}

async function present(type: string, size: number, open: () => Promise<Blob>): Promise<AttachmentContent> {
  if (/^text\/|json|xml$/.test(type)) {
    const file = await open();
    return { text: await file.slice(0, MAX_TEXT_BYTES).text(), truncated: file.size > MAX_TEXT_BYTES || undefined };
  }
  if (!type.startsWith("image/")) return { note: "Only images and text files are returned" };
  if (size > MAX_IMAGE_BYTES) return { note: "The image is over 64 MB" };
  const bytes = await (await open()).bytes();
  try {
    const image = new Bun.Image(bytes, { maxPixels: MAX_IMAGE_PIXELS });
    const scaled = image.resize(LONGEST_EDGE, LONGEST_EDGE, { fit: "inside", withoutEnlargement: true });
    return { image: { data: await scaled.jpeg({ quality: 80 }).toBase64(), mimeType: "image/jpeg" } };
  } catch {
    return { note: "The image is damaged, or in a format that this machine cannot decode" };
  }
}

/** A row can name any path, so only a real file inside Messages' own folder is opened. */
function locate(attachment: Attachment, paths: Paths): string {
  try {
    const path = realpathSync(expandHome(attachment.path ?? "", paths.home));
    if (isWithin(path, realpathSync(paths.attachments)) && statSync(path).isFile()) return path;
  } catch {
    // Reported below.
  }
  throw new ImsgcError("attachment_unavailable", "The attachment's file is not in Messages' folder on this Mac", {
    fix: "iCloud has probably offloaded it. Click it in Messages to download it, then try again.",
  });
}
