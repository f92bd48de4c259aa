import { expect, test } from "bun:test";
import { createHash } from "node:crypto";
import { optionalDependencies, version } from "../package.json";
import { formula, PLATFORMS, repositoryUrl } from "../scripts/releasing/formula";
import { verifyPageHashes } from "../scripts/releasing/mach-o";

const CODE_BYTES = 10_000;

/** A header, one load command, two whole pages and a part of one, and a signature over them. */
function signedFile() {
  const [directoryBytes, indexBytes] = [44 + 3 * 32, 20];
  const file = Buffer.alloc(CODE_BYTES + indexBytes + directoryBytes).fill("code", 48, CODE_BYTES);
  const header = [0xfeedfacf, 0x0100000c, 0, 2, 1, 16, 0, 0, 0x1d, 16, CODE_BYTES, indexBytes + directoryBytes];
  for (const [index, word] of header.entries()) file.writeUInt32LE(word, 4 * index);
  const index = [0xfade0cc0, indexBytes + directoryBytes, 1, 0, indexBytes];
  const directory = [0xfade0c02, directoryBytes, 0x20001, 2, 44, 0, 0, 3, CODE_BYTES, 0x2002000c, 0];
  for (const [at, word] of [...index, ...directory].entries()) file.writeUInt32BE(word, CODE_BYTES + 4 * at);
  for (const page of [0, 1, 2]) {
    const hash = createHash("sha256").update(file.subarray(page * 4096, Math.min(CODE_BYTES, (page + 1) * 4096)));
    hash.digest().copy(file, CODE_BYTES + indexBytes + 44 + 32 * page);
  }
  return file;
}

test("a Mach-O file passes only while its signature covers every byte", () => {
  expect(verifyPageHashes(signedFile())).toBe(3);
  const changed = (at, byte) => signedFile().fill(byte, at, at + 1);
  expect(() => verifyPageHashes(changed(100, 1))).toThrow("page 0");
  expect(() => verifyPageHashes(changed(CODE_BYTES - 1, 1))).toThrow("page 2");
  expect(() => verifyPageHashes(changed(CODE_BYTES + 20 + 35, 0))).toThrow("whole file");
  expect(() => verifyPageHashes(changed(32, 0x19))).toThrow("not signed");
  expect(() => verifyPageHashes(Buffer.concat([signedFile(), Buffer.from("more")]))).toThrow("does not end");
  expect(() => verifyPageHashes(Buffer.from("#!/bin/sh"))).toThrow("Mach-O");
});

test("the formula pairs each platform's archive with its checksum, under the repository that it is given", () => {
  const checksums = Object.fromEntries(Object.keys(PLATFORMS).map((platform) => [platform, `sum of ${platform}`]));
  const text = formula(repositoryUrl("https://example.com/owner/imsgc.git"), checksums);
  const downloads = [...text.matchAll(/on_(arm|intel) do\s+url "(.*)"\s+sha256 "sum of (.*)"/g)];
  expect(downloads.map(([, processor, , platform]) => `${processor} ${platform}`)).toEqual([
    "arm darwin-arm64",
    "intel darwin-x64",
    "arm linux-arm64",
    "intel linux-x64",
  ]);
  for (const [, , url, platform] of downloads)
    expect(url).toBe(
      `https://example.com/owner/imsgc/releases/download/v${version}/imsgc-${version}-${platform}.tar.gz`,
    );
  for (const bad of [undefined, "owner/imsgc", "http://example.com/a/b", 'https://example.com/a/#{b}"'])
    expect(() => repositoryUrl(bad)).toThrow("--repository");
});

test("npm installs and releases use the Bun that the hardening is tested with", () => {
  const runtimes = Object.values(PLATFORMS).map((name) => [`@oven/bun-${name}`, Bun.version]);
  expect(optionalDependencies).toEqual(Object.fromEntries(runtimes));
});
