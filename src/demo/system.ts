import { join } from "node:path";
import { IOREG } from "../macos/keyboard";
import { OSASCRIPT } from "../macos/osascript";
import { PS } from "../macos/processes";
import { realSystem, type System } from "../macos/system";
import { SHORTCUTS } from "../messages/shortcut-sender";
import { isWithin, type Paths } from "../paths";
import { SUDO } from "../policy/seal";
import { osascript } from "./osascript";
import { SIMULATED_DATABASE_ID } from "./schema";
import { SETUP_PROGRAMS } from "./setup-programs";
import { shortcuts } from "./shortcuts";
import { readSimulation } from "./simulation";

function failure(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}

/** A Mac that exists only in a marked home folder. It sends nothing and opens no real database. */
export function simulatedSystem(paths: Paths): System {
  let simulation = readSimulation(paths);
  const current = (): typeof simulation => {
    try {
      simulation = readSimulation(paths);
    } catch {
      // The home folder is being removed.
    }
    return simulation;
  };
  const now = (): number => Date.now() + current().clockOffsetMs;
  return {
    now,
    locks: { folder: join(paths.home, "etc/imsgc"), uid: process.getuid!() },
    async run(program, args, options) {
      if (program === OSASCRIPT && args[0] === "-l")
        return (await import("./mail-app")).mailOsascript(paths, args, options.stdin);
      if (program === OSASCRIPT) return osascript(paths, args, options, now);
      if (program === IOREG)
        return { exitCode: 0, stdout: `    "HIDIdleTime" = ${current().atKeyboard ? 2e9 : 900e9}\n`, stderr: "" };
      // Processes are real even here.
      if (program === PS) return realSystem.run(program, args, options);
      if (program in SETUP_PROGRAMS) return SETUP_PROGRAMS[program]!(paths, args, options);
      if (program === SHORTCUTS) return shortcuts(paths, args, options);
      if (program !== SUDO) throw failure("ENOENT", `${program} is not on the simulated Mac`);
      if (current().sudoFails) return { exitCode: 1, stdout: "", stderr: "sudo: 3 incorrect password attempts\n" };
      const [command, ...rest] = args.slice(args.findIndex((arg) => !arg.startsWith("-")));
      return realSystem.run(command!, rest, options);
    },
    openDatabase(path) {
      const { diskAccess } = current();
      if (diskAccess && !isWithin(path, paths.snapshots)) throw failure("SQLITE_AUTH", "authorization denied");
      const db = realSystem.openDatabase(path);
      try {
        if (db.query("PRAGMA application_id").values()[0]?.[0] === SIMULATED_DATABASE_ID) return db;
        throw failure("SQLITE_NOTADB", "the simulated Mac opens only simulated databases");
      } catch (error) {
        db.close();
        throw error;
      }
    },
    copyFile(from, to) {
      if (current().diskAccess === "denied") throw failure("EPERM", "operation not permitted");
      realSystem.copyFile(from, to);
    },
  };
}
