/** The checks of the agents' side: their files, and their hooks' complaints. */
import { existsSync } from "node:fs";
import { at, contentOf, ourHooks } from "../agents/registration";
import { type AgentApp, agentsIn } from "../agents/registration-targets";
import type { Check } from "../checks";
import { problemOf } from "../errors";
import { tailOf } from "../file-tail";
import type { System } from "../macos/system";
import type { Paths } from "../paths";
import type { Layers } from "../policy/layers";
import { permits } from "../policy/policy";
import { DAY, duration } from "../time";
import { plural } from "../units";

const LOG_TAIL_BYTES = 64 << 10;

export function agentChecks(paths: Paths, layers: Layers): Check[] {
  const apps = agentsIn(paths.home);
  if (apps.length === 0) return [{ id: "agents", status: "skip", detail: "No known agent is installed" }];
  const needsHooks = permits(layers.rulesFor().policy, { now: 0, capability: "notify" });
  return apps.map((app) => {
    try {
      return agentCheck(app, needsHooks);
    } catch (error) {
      return { id: app.id, status: "fail", detail: problemOf(error).message, fix: "Correct it, and run `imsgc init`." };
    }
  });
}

function agentCheck({ id, name, servers, hooks }: AgentApp, needsHooks: boolean): Check {
  const finding = (status: Check["status"], detail: string, fix = "Run `imsgc init`."): Check => ({
    id,
    status,
    detail,
    fix,
  });
  const entry = at(contentOf(servers.file), servers.table, "imsgc");
  const settings = hooks && contentOf(hooks.file);
  const handlers = ourHooks(settings);
  const programs = [at(entry, "command"), ...handlers.map(({ program }) => program)].filter(
    (one) => typeof one === "string",
  );
  // A hook runs in a shell, which expands ~ and $HOME.
  if (programs.some((program) => !/^[~$]/.test(program) && !Bun.which(program)))
    return finding("fail", `${name} is set to run an imsgc that is not there`);
  if (programs.some((program) => program.endsWith("/imsgc-service")))
    return finding("fail", `${name} is set to run the service's copy, which runs only the daemon`);
  if (programs.some((program) => program.includes("/Cellar/")))
    return finding("warn", `${name} is set to run a path that the next \`brew upgrade\` removes`);
  if (!entry) return finding("warn", `${name} does not have imsgc's server in its user settings`);
  if (at(entry, "enabled") === false)
    return finding("warn", `${name} has imsgc turned off`, `Remove \`enabled = false\` in ${servers.file}.`);
  if (!hooks || !needsHooks) return { id, status: "ok", detail: `${name} has the server` };
  const missing = hooks.events.filter((event) => !handlers.some((handler) => handler.event === event));
  if (missing.length) return finding("warn", `${name} lacks imsgc's hooks for ${missing.join(", ")}`);
  if (at(settings, "disableAllHooks") === true)
    return finding("warn", `${name} has all hooks turned off`, `Remove \`disableAllHooks\` in ${hooks.file}.`);
  return { id, status: "ok", detail: `${name} has the server and the hooks` };
}

/** A hook may not disturb its agent, so this log is the only place where its troubles show. */
export function hookCheck({ hookLog: path }: Paths, system: System): Check {
  const tail = existsSync(path) ? tailOf(path, LOG_TAIL_BYTES).tail.toString() : "";
  const recent = tail.split("\n").flatMap((line) => {
    try {
      const { at: when, code } = JSON.parse(line);
      const age = system.now() - new Date(when).getTime();
      return age < DAY ? { age, code: /^\w{1,40}$/.test(code) ? String(code) : "unknown" } : [];
    } catch {
      return [];
    }
  });
  if (recent.length === 0) return { id: "hooks", status: "ok", detail: "No hook has met a problem in the last day" };
  const codes = [...new Set(recent.map(({ code }) => code))].slice(-5).join(", ");
  const detail = `Hooks met ${plural(recent.length, "problem")} in the last day (${codes}), the latest ${duration(recent.at(-1)!.age)} ago`;
  return { id: "hooks", status: "warn", detail, fix: `Read ${path}, and delete it once they are fixed.` };
}
