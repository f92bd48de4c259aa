import { expect, test } from "bun:test";
import { appendFileSync, cpSync, existsSync, readdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { signatureOf } from "../src/demo/setup-programs";
import { SetupMac } from "./setup-support";
import { eventually, HOUR, SECOND, textsOf } from "./support";

const ROOT = join(import.meta.dir, "..");

/** Builds this code as a later release. */
async function buildRelease(mac, version) {
  const source = dirname(mac.write("next/package.json", JSON.stringify({ version })));
  cpSync(join(ROOT, "src"), join(source, "src"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
  const build = [process.execPath, "build", "src/main.ts", "--compile", "--outfile", "imsgc"];
  expect(await Bun.spawn(build, { cwd: source, stdout: "ignore" }).exited).toBe(0);
  return join(source, "imsgc");
}

test("an upgrade keeps the identity, the old daemon serves until a restart, and no waiting work is lost", async () => {
  await using mac = new SetupMac("", { releaseSigner: undefined });
  const [next, installed] = await Promise.all([buildRelease(mac, "9.0.0"), mac.run(["service", "install"])]);
  expect(installed.status).toBe(0);
  const { limit, ...identity } = await signatureOf(mac.copy);
  expect(identity).toMatchObject({ identifier: "imsgc", options: "runtime", valid: true });
  expect(identity.entitlements).toEqual([
    "com.apple.security.cs.allow-jit",
    "com.apple.security.automation.apple-events",
  ]);
  expect(JSON.parse(mac.read("var/keychain.json"))).toMatchObject({ trusted: "", exportable: false });

  const agent = await mac.startAgent("api");
  const asking = agent.call("imessage_ask", { question: "Ship it?", waitMs: 25_000 });
  const { guid } = await mac.phoneGets("Ship it?");
  const old = await mac.json(["status"]);
  const status = async () => JSON.parse((await mac.runAs(next, ["status", "--json"])).stdout);
  expect(await status()).toMatchObject({ version: old.version, pid: old.pid });
  expect((await mac.runAs(next, ["doctor"])).stdout).toMatch(/this is 9\.0\.0\n.*imsgc service restart/);

  mac.set({ keychain: "denied" });
  expect((await mac.runAs(next, ["service", "restart"])).stderr).toContain("click Allow");
  expect([(await status()).pid, (await signatureOf(mac.copy)).limit]).toEqual([old.pid, limit]);
  mac.set({ keychain: undefined });
  expect((await mac.runAs(next, ["service", "restart"])).status).toBe(0);
  expect((await status()).version).toBe("9.0.0");
  expect(await signatureOf(mac.copy)).toMatchObject(identity);
  expect(readdirSync(dirname(mac.copy)).sort()).toEqual(["imsgc-service", "origin"]);

  mac.react(guid, "like");
  expect(await asking).toMatchObject({ status: "answered" });
  expect(mac.texts().filter((text) => text.includes("Ship it?"))).toHaveLength(1);

  await agent.client.close();
  expect((await mac.run(["service", "uninstall"])).stdout).toContain("its certificate");
  const gone = [mac.plist, dirname(mac.copy), mac.paths.socket, join(mac.paths.home, "var/keychain.json")];
  expect(gone.filter(existsSync)).toEqual([]);
  expect([mac.paths.config, mac.paths.audit, mac.paths.state].every(existsSync)).toBe(true);
});

test("the service takes over from a client's daemon, stays when idle, and comes back only through launchd", async () => {
  await using mac = new SetupMac("");
  const before = await mac.json(["status"]);
  await mac.run(["service", "install"]);
  expect([await signatureOf(mac.copy), statSync(mac.copy).mode & 0o777]).toEqual([undefined, 0o700]);
  const { pid } = await mac.json(["status"]);
  expect(pid).not.toBe(before.pid);
  // Two beats of the daemon, with the clock moving far past its idle limit.
  for (let beat = 0; beat < 6; beat++) {
    mac.advance(HOUR);
    await Bun.sleep(SECOND / 5);
  }
  expect((await mac.json(["status"])).pid).toBe(pid);

  await mac.run(["service", "stop"]);
  mac.text("hello");
  const answers = await Promise.all([1, 2, 3].map(() => mac.json(["history"])));
  expect(answers.map(textsOf)).toEqual([["hello"], ["hello"], ["hello"]]);
  expect((await mac.doctor()).daemon.status).toBe("ok");

  rmSync(join(mac.paths.home, "var/loaded.plist"));
  mac.set({ launchd: "login item off" });
  await mac.run(["service", "stop"]);
  const [call, restart, doctor] = await Promise.all([
    mac.json(["status"]),
    mac.run(["service", "restart"]),
    mac.doctor(),
  ]);
  expect([call.error.code, existsSync(mac.paths.socket)]).toEqual(["service_unavailable", false]);
  expect(restart.stderr).toContain("Login Items");
  expect(doctor).toMatchObject({
    exit: 1,
    daemon: { status: "fail" },
    mcp: { status: "fail" },
    read: { status: "skip" },
  });
});

test("the copy that holds the grants runs nothing but the real daemon", async () => {
  await using mac = new SetupMac("");
  await mac.run(["service", "install"]);
  for (const args of [["chats"], ["mcp"], [], ["demo", "--daemon"], ["doctor"], ["init", "--yes"]])
    expect(await mac.runAs(mac.copy, args)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("only the daemon"),
    });
  expect((await mac.runAs(mac.copy, ["daemon"])).stderr).toContain("which the real daemon does not serve");
});

test("the doctor finds a damaged service, and a restart repairs it", async () => {
  await using mac = new SetupMac("");
  await mac.run(["service", "install"]);
  const faults = [
    [() => rmSync(mac.copy), "fail", "missing"],
    [() => mac.set({ releaseSigner: undefined }), "fail", "ad hoc"],
    [() => appendFileSync(mac.plist, "<!-- edited -->"), "warn", "LaunchAgent"],
  ];
  for (const [damage, status, words] of faults) {
    damage();
    const fix = expect.stringContaining("service restart");
    expect((await mac.doctor()).service).toMatchObject({ status, detail: expect.stringContaining(words), fix });
    expect((await mac.run(["service", "restart"])).status).toBe(0);
  }
  expect((await mac.doctor()).service.status).toBe("ok");

  await mac.run(["service", "stop"]);
  const stray = mac.spawn(["demo", "--daemon"]);
  await eventually(() => existsSync(mac.paths.socket));
  expect((await mac.doctor()).daemon).toMatchObject({
    status: "fail",
    detail: expect.stringContaining("not the service"),
  });
  await mac.run(["service", "restart"]);
  expect(await stray.exited).toBe(0);
});

test("without launchd there is nothing to install, and that is said", async () => {
  await using mac = new SetupMac("", { launchd: "absent" });
  expect(await mac.run(["service", "install"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("launchd"),
  });
  expect((await mac.run(["service", "uninstall"])).stdout).toBe("No service is installed.\n");
  expect(existsSync(mac.copy)).toBe(false);
});
