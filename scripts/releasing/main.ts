import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { $ } from "bun";
import { reasonOf } from "../../src/errors";
import { CODESIGN, ENTITLEMENTS, signArguments } from "../../src/macos/signing";
import { archiveName, formula, PLATFORMS, type Platform, repositoryUrl } from "./formula";
import { verifyPageHashes } from "./mach-o";

const OUT = resolve("dist/release");
const RUNTIMES = resolve("dist/runtimes");

/** Bun's own packages, checked against the hashes in bun.lock. Left to itself, `bun build` downloads unchecked. */
async function fetchRuntimes(): Promise<void> {
  mkdirSync(RUNTIMES, { recursive: true });
  for (const file of ["package.json", "bun.lock"]) copyFileSync(file, `${RUNTIMES}/${file}`);
  await $`bun install --frozen-lockfile --production --silent --os=darwin --os=linux --cpu=arm64 --cpu=x64`.cwd(
    RUNTIMES,
  );
}

/** Returns the archive's SHA-256. */
async function build(platform: Platform, identity?: string): Promise<string> {
  const [folder, archive] = [`${OUT}/${platform}`, `${OUT}/${archiveName(platform)}`];
  const binary = `${folder}/imsgc`;
  const runtime = `${RUNTIMES}/node_modules/@oven/bun-${PLATFORMS[platform]}/bin/bun`;
  await $`scripts/compile --target=bun-${platform} --compile-executable-path=${runtime} --outfile ${binary}`;
  if (platform.startsWith("darwin")) {
    const timestamp = identity === "-" ? "--timestamp=none" : "--timestamp";
    if (identity) await $`${CODESIGN} ${signArguments(identity, `${OUT}/entitlements.plist`)} ${timestamp} ${binary}`;
    console.error(`${platform}: ${verifyPageHashes(readFileSync(binary))} page hashes are right`);
  }
  copyFileSync("LICENSE", `${folder}/LICENSE`);
  await $`COPYFILE_DISABLE=1 tar -czf ${archive} -C ${folder} imsgc LICENSE`;
  return Bun.SHA256.hash(readFileSync(archive), "hex");
}

async function release(): Promise<void> {
  const { values } = parseArgs({ options: { repository: { type: "string" }, sign: { type: "string" } } });
  const repository = repositoryUrl(values.repository);
  rmSync(OUT, { recursive: true, force: true });
  mkdirSync(OUT, { recursive: true });
  writeFileSync(`${OUT}/entitlements.plist`, ENTITLEMENTS);
  await fetchRuntimes();
  const platforms = Object.keys(PLATFORMS) as Platform[];
  const checksums = {} as Record<Platform, string>;
  for (const platform of platforms) checksums[platform] = await build(platform, values.sign);
  writeFileSync(`${OUT}/SHA256SUMS`, platforms.map((one) => `${checksums[one]}  ${archiveName(one)}\n`).join(""));
  writeFileSync(`${OUT}/imsgc.rb`, formula(repository, checksums));
  console.log(`The archives, SHA256SUMS and imsgc.rb are in ${OUT}`);
}

await release().catch((error) => {
  console.error(`No release was made: ${reasonOf(error)}`);
  process.exit(1);
});
