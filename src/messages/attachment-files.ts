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
  path: string;
  image?: { data: string; mimeType: string };
  text?: string;
  truncated?: true;
  note?: string;
}

export async function readAttachment(attachment: Attachment, paths: Paths): Promise<AttachmentContent> {
  const path = locate(attachment, paths);
  const file = Bun.file(path);
  const type = attachment.type ?? file.type;
  if (/^text\/|json|xml$/.test(type)) {
    const text = await file.slice(0, MAX_TEXT_BYTES).text();
    return { path, text, truncated: file.size > MAX_TEXT_BYTES || undefined };
  }
  if (!type.startsWith("image/"))
    return { path, note: "Only images and text files are returned; this one is at `path`." };
  if (file.size > MAX_IMAGE_BYTES) return { path, note: "The image is over 64 MB; it is at `path`." };
  try {
    const image = new Bun.Image(await file.bytes(), { maxPixels: MAX_IMAGE_PIXELS });
    const scaled = image.resize(LONGEST_EDGE, LONGEST_EDGE, { fit: "inside", withoutEnlargement: true });
    return { path, image: { data: await scaled.jpeg({ quality: 80 }).toBase64(), mimeType: "image/jpeg" } };
  } catch {
    return { path, note: "The image is damaged, or in a format that this machine cannot decode; it is at `path`." };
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
