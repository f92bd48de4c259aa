/** Checks a Mach-O file's code signature without a Mac. macOS kills a program whose page hashes are wrong. */
import { createHash } from "node:crypto";

const MACH_O_64 = 0xfeedfacf;
const HEADER_BYTES = 32;
const LC_CODE_SIGNATURE = 0x1d;
const EMBEDDED_SIGNATURE = 0xfade0cc0;
const CODE_DIRECTORY = 0xfade0c02;
const HASHES: Record<number, string> = { 1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384" };

function signatureSpan(file: Buffer): { offset: number; size: number } {
  if (file.length < HEADER_BYTES || file.readUInt32LE(0) !== MACH_O_64) throw new Error("not a 64-bit Mach-O file");
  for (let left = file.readUInt32LE(16), at = HEADER_BYTES; left > 0; left--, at += file.readUInt32LE(at + 4)) {
    if (file.readUInt32LE(at) === LC_CODE_SIGNATURE)
      return { offset: file.readUInt32LE(at + 8), size: file.readUInt32LE(at + 12) };
  }
  throw new Error("not signed");
}

/** Returns how many page hashes it checked, or throws what is wrong. */
export function verifyPageHashes(file: Buffer): number {
  const { offset, size } = signatureSpan(file);
  if (offset + size !== file.length) throw new Error("the signature does not end where the file does");
  const signature = file.subarray(offset);
  if (signature.readUInt32BE(0) !== EMBEDDED_SIGNATURE) throw new Error("the signature is damaged");
  const directories = Array.from({ length: signature.readUInt32BE(8) }, (_, index) =>
    signature.subarray(signature.readUInt32BE(16 + 8 * index)),
  ).filter((blob) => blob.readUInt32BE(0) === CODE_DIRECTORY);
  if (directories.length === 0) throw new Error("the signature has no code directory");
  return directories.reduce((pages, directory) => pages + verifyDirectory(file.subarray(0, offset), directory), 0);
}

function verifyDirectory(code: Buffer, directory: Buffer): number {
  const [hashesAt, pages, limit] = [directory.readUInt32BE(16), directory.readUInt32BE(28), directory.readUInt32BE(32)];
  const [hashBytes, algorithm, pageBytes] = [directory[36]!, HASHES[directory[37]!], 2 ** directory[39]!];
  if (!algorithm) throw new Error("the signature uses an unknown hash");
  if (limit !== code.length || pages !== Math.ceil(limit / pageBytes))
    throw new Error("the signature does not cover the whole file");
  for (let page = 0; page < pages; page++) {
    const actual = createHash(algorithm).update(code.subarray(page * pageBytes, (page + 1) * pageBytes));
    const recorded = directory.subarray(hashesAt + page * hashBytes, hashesAt + (page + 1) * hashBytes);
    if (!actual.digest().subarray(0, hashBytes).equals(recorded)) throw new Error(`page ${page} has the wrong hash`);
  }
  return pages;
}
