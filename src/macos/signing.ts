/** A grant outlives an upgrade only if the same certificate signs the same identifier. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ImsgcError } from "../errors";
import { MINUTE, SECOND } from "../time";
import type { System } from "./system";

export const CODESIGN = "/usr/bin/codesign";
export const SECURITY = "/usr/bin/security";
export const OPENSSL = "/usr/bin/openssl";
const CERTIFICATE = "imsgc local signing";
const QUICK = { timeoutMs: 30 * SECOND };

/** Leaves out dyld variables and unvalidated libraries: either would let any program borrow the grant. */
export const ENTITLEMENTS = `<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>com.apple.security.cs.allow-jit</key><true/>
  <key>com.apple.security.automation.apple-events</key><true/>
</dict>
</plist>
`;

const CERTIFICATE_REQUEST = `[req]
distinguished_name = name
x509_extensions = uses
prompt = no
[name]
CN = ${CERTIFICATE}
[uses]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = critical, codeSigning
`;

export function signArguments(identity: string, entitlementsFile: string): string[] {
  const hardened = ["--options", "runtime", "--entitlements", entitlementsFile];
  return ["--force", "--sign", identity, "--identifier", "imsgc", ...hardened];
}

/** The name on the certificate behind a valid signature; undefined for a broken or ad-hoc one. */
export async function signerOf(system: System, binary: string): Promise<string | undefined> {
  const [verified, shown] = await Promise.all([
    system.run(CODESIGN, ["--verify", "--strict", binary], QUICK),
    system.run(CODESIGN, ["--display", "--verbose=2", binary], QUICK),
  ]);
  return verified.exitCode === 0 ? /^Authority=(.+)$/m.exec(shown.stderr)?.[1] : undefined;
}

export function isDeveloperId(signer?: string): boolean {
  return signer?.startsWith("Developer ID Application:") ?? false;
}

/** Raises a keychain dialog, and waits for it. */
export async function signLocally(system: System, binary: string): Promise<void> {
  const scratch = mkdtempSync(join(dirname(binary), "signing-"));
  try {
    const identity = (await localIdentity(system)) ?? (await createIdentity(system, scratch));
    const entitlements = join(scratch, "entitlements.plist");
    writeFileSync(entitlements, ENTITLEMENTS);
    await must(system, CODESIGN, [...signArguments(identity, entitlements), "--timestamp=none", binary]);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** Resolves to whether there was one. */
export async function removeLocalIdentity(system: System): Promise<boolean> {
  const identity = await localIdentity(system);
  if (!identity) return false;
  return (await system.run(SECURITY, ["delete-identity", "-Z", identity], { timeoutMs: 2 * MINUTE })).exitCode === 0;
}

/** Its SHA-1. The certificate is not trusted, and need not be, so it is not looked for among the valid ones. */
async function localIdentity(system: System): Promise<string | undefined> {
  const { stdout } = await system.run(SECURITY, ["find-identity", "-p", "codesigning"], QUICK);
  return new RegExp(`([0-9A-F]{40}) "${CERTIFICATE}"`).exec(stdout)?.[1];
}

async function createIdentity(system: System, scratch: string): Promise<string> {
  const file = (name: string): string => join(scratch, name);
  const [request, key, certificate, bundle] = [file("cnf"), file("key"), file("crt"), file("identity.p12")];
  const password = crypto.randomUUID();
  writeFileSync(request, CERTIFICATE_REQUEST);
  await must(system, OPENSSL, [
    ...["req", "-x509", "-newkey", "rsa:2048", "-sha256", "-days", "7300", "-config", request],
    ...["-passout", `pass:${password}`, "-keyout", key, "-out", certificate],
  ]);
  // The keychain reads only these older algorithms.
  await must(system, OPENSSL, [
    ...["pkcs12", "-export", "-keypbe", "PBE-SHA1-3DES", "-certpbe", "PBE-SHA1-3DES", "-macalg", "sha1"],
    ...["-inkey", key, "-passin", `pass:${password}`, "-in", certificate],
    ...["-name", CERTIFICATE, "-passout", `pass:${password}`, "-out", bundle],
  ]);
  // The key cannot be exported (-x) and no program is trusted with it (-T ""), so every use asks the person.
  await must(system, SECURITY, ["import", bundle, "-f", "pkcs12", "-P", password, "-x", "-T", ""]);
  const identity = await localIdentity(system);
  if (!identity) throw signingFailed("the keychain does not list the new certificate");
  return identity;
}

async function must(system: System, program: string, args: string[]): Promise<void> {
  const { exitCode, stderr } = await system.run(program, args, { timeoutMs: 2 * MINUTE });
  if (exitCode !== 0) throw signingFailed(stderr.trim().split("\n").at(-1) || "nobody answered the keychain's dialog");
}

function signingFailed(why: string): ImsgcError {
  return new ImsgcError("signing_failed", `The service could not be signed: ${why}`, {
    fix: "Run it again at the Mac's own screen, and click Allow when the keychain asks. The service is as it was.",
  });
}
