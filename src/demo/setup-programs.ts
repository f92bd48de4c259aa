/** launchctl, codesign, security and the other programs that set-up runs, on the simulated Mac. */
import {
  appendFileSync,
  existsSync,
  linkSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { stopDaemon } from "../daemon/client";
import { LAUNCHCTL } from "../macos/launchd";
import { HEAD, OPEN } from "../macos/probes";
import { CODESIGN, OPENSSL, SECURITY } from "../macos/signing";
import { type RunOptions, type RunResult, realSystem } from "../macos/system";
import type { Paths } from "../paths";
import { readSimulation } from "./simulation";

export interface SetupSimulation {
  launchd?: "absent" | "login item off";
  /** The release came signed by this certificate. */
  releaseSigner?: string;
  keychain?: "denied";
  terminalDiskAccess?: boolean;
}

export interface Signature {
  authority: string;
  certificate: string;
  identifier: string;
  options: string;
  entitlements: string[];
  /** The file's length when it was signed. */
  limit: number;
}

type Program = (paths: Paths, args: string[], options: RunOptions) => Promise<RunResult>;

const SIGNATURE_MARK = "\nsimulated signature ";
const ok = (stdout = "", stderr = ""): RunResult => ({ exitCode: 0, stdout, stderr });
const fail = (exitCode: number, why: string): RunResult => ({ exitCode, stdout: "", stderr: `${why}\n` });
const after = (args: string[], option: string): string => args[args.indexOf(option) + 1] ?? "";

/** A file in which the simulated Mac keeps something of its own. */
function systemFile({ home }: Paths, name: string): string {
  mkdirSync(join(home, "var"), { recursive: true });
  return join(home, "var", name);
}

const launchctl: Program = async (paths, [verb, , plist]) => {
  const { launchd } = readSimulation(paths);
  if (launchd === "absent") throw Object.assign(new Error(`${LAUNCHCTL} is missing`), { code: "ENOENT" });
  const job = systemFile(paths, "loaded.plist");
  if (verb === "version") return ok("Darwin Bootstrapper\n");
  if (verb === "bootstrap") {
    if (launchd || existsSync(job) || !existsSync(plist!)) return fail(5, "Bootstrap failed: 5: Input/output error");
    writeFileSync(job, readFileSync(plist!));
    return ok();
  }
  if (!existsSync(job)) return fail(113, "Could not find service in domain for user gui");
  if (verb === "kickstart") return launch(paths, readFileSync(job, "utf8"));
  if (verb !== "bootout") return fail(64, `Unrecognized subcommand: ${verb}`);
  rmSync(job);
  await stopDaemon(paths);
  return ok();
};

/** Runs the job's own file, under another name: under its own it refuses to be a simulated daemon. */
function launch(paths: Paths, plist: string): RunResult {
  const program = /<array><string>(.*?)<\/string><string>daemon</.exec(plist)?.[1];
  if (!program || !existsSync(program)) return fail(78, "Could not kickstart service: 78: Function not implemented");
  const alias = systemFile(paths, `job-${statSync(program).ino}`);
  try {
    linkSync(program, alias);
  } catch {
    // It has run before.
  }
  const variables = [...plist.matchAll(/<key>([A-Z_]+)<\/key><string>(.*?)</g)].map(([, name, value]) => [name, value]);
  const env = { ...Object.fromEntries(variables), TZ: process.env.TZ };
  Bun.spawn([alias, "demo", "--daemon"], {
    cwd: "/",
    env,
    detached: true,
    stdio: ["ignore", "ignore", "ignore"],
  }).unref();
  return ok();
}

/** A simulated signature is a last line of the file, so it travels with it and breaks when it grows. */
export async function signatureOf(path: string): Promise<(Signature & { valid: boolean }) | undefined> {
  const [, line] = (await Bun.file(path).slice(-1000).text()).split(SIGNATURE_MARK);
  if (!line) return undefined;
  const json = line.split("\n")[0]!;
  const signature: Signature = JSON.parse(json);
  return { ...signature, valid: statSync(path).size === signature.limit + SIGNATURE_MARK.length + json.length + 1 };
}

function keychain(paths: Paths): { hash: string; name: string; trusted: string; exportable: boolean } | undefined {
  const file = systemFile(paths, "keychain.json");
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

const codesign: Program = async (paths, args) => {
  const path = args.at(-1)!;
  if (!existsSync(path)) return fail(1, `${path}: No such file or directory`);
  const simulation = readSimulation(paths);
  const signature = await signatureOf(path);
  if (args[0] === "--verify") return signature?.valid === false ? fail(1, `${path}: invalid signature`) : ok();
  if (args[0] === "--display") {
    const authority = signature?.authority ?? simulation.releaseSigner;
    return ok("", `Executable=${path}\n${authority ? `Authority=${authority}` : "Signature=adhoc"}\n`);
  }
  const identity = keychain(paths);
  if (identity?.hash !== after(args, "--sign")) return fail(1, "no identity found");
  if (simulation.keychain === "denied") return fail(1, `${path}: errSecInternalComponent`);
  const entitlements = readFileSync(after(args, "--entitlements"), "utf8").match(/(?<=<key>)[^<]+/g) ?? [];
  const signed: Signature = {
    authority: identity.name,
    certificate: identity.hash,
    identifier: after(args, "--identifier"),
    options: after(args, "--options"),
    entitlements,
    limit: statSync(path).size,
  };
  appendFileSync(path, `${SIGNATURE_MARK}${JSON.stringify(signed)}\n`);
  return ok();
};

const security: Program = async (paths, args, options) => {
  const file = systemFile(paths, "keychain.json");
  const identity = keychain(paths);
  if (args[0] === "find-identity")
    return ok(identity ? `  1) ${identity.hash} "${identity.name}" (CSSMERR_TP_NOT_TRUSTED)\n` : "");
  if (args[0] === "delete-identity" && identity?.hash === after(args, "-Z")) {
    rmSync(file);
    return ok();
  }
  if (args[0] !== "import") return fail(2, "security: unknown command or item");
  const open = ["pkcs12", "-info", "-nokeys", "-in", args[1]!, "-passin", `pass:${after(args, "-P")}`];
  const { exitCode, stdout, stderr } = await realSystem.run(OPENSSL, open, options);
  if (exitCode !== 0 || /PBES2|sha256/.test(stderr)) return fail(1, "MAC verification failed during PKCS12 import");
  const { X509Certificate } = await import("node:crypto");
  const { fingerprint, subject, keyUsage } = new X509Certificate(stdout.slice(stdout.indexOf("-----BEGIN")));
  const signsCode = keyUsage?.includes("1.3.6.1.5.5.7.3.3");
  const imported = {
    hash: fingerprint.replaceAll(":", ""),
    name: subject.replace("CN=", ""),
    trusted: args.includes("-A") ? "*" : args.includes("-T") ? after(args, "-T") : SECURITY,
    exportable: !args.includes("-x"),
  };
  if (signsCode) writeFileSync(file, JSON.stringify(imported));
  return ok("1 identity imported.\n");
};

export const SETUP_PROGRAMS: Record<string, Program> = {
  [LAUNCHCTL]: launchctl,
  [CODESIGN]: codesign,
  [SECURITY]: security,
  // The real one, so that the simulated keychain is given a real certificate to judge.
  [OPENSSL]: (_, args, options) => realSystem.run(OPENSSL, args, options),
  [HEAD]: async (paths) => (readSimulation(paths).terminalDiskAccess ? ok("S") : fail(1, "Operation not permitted")),
  [OPEN]: async (paths, args) => {
    appendFileSync(systemFile(paths, "opened"), `${args.join(" ")}\n`);
    return ok();
  },
};
