import { existsSync } from "node:fs";
import { DaemonClient, stopDaemon } from "../daemon/client";
import { ImsgcError } from "../errors";
import { stayInterpreted } from "../memory";
import { pathsIn } from "../paths";
import type { Handler } from "./command";
import { isTerminal, print, say } from "./terminal";

export const mcp: Handler = async (invocation) => {
  const { text, flag } = invocation;
  if (flag("http") || flag("port")) return (await import("./clients")).serveHttp(invocation);
  stayInterpreted();
  if (flag("client")) await (await import("./clients")).checkStdioClient(text("client")!);
  if (isTerminal(0)) say("Speaking MCP on stdin and stdout. This is for an agent to start; see `imsgc mcp --help`.");
  // The doctor's round trip must not join as an agent, which could be given a command.
  const role = flag("probe") ? "command" : "agent";
  using daemon = new DaemonClient({ role, name: text("name"), client: text("client") });
  if (flag("channel")) await (await import("../mcp/channel")).serveChannel(daemon);
  else await (await import("../mcp/stdio")).serveOverStdio(daemon);
  return 0;
};

export const daemon: Handler = async () => {
  const paths = pathsIn();
  if (existsSync(paths.simulation)) {
    throw new ImsgcError("simulated_home", `${paths.home} is a simulated Mac, which the real daemon does not serve`, {
      fix: "Set HOME back to your own home folder.",
    });
  }
  const [{ runDaemon }, { realSystem }] = await Promise.all([import("../daemon/lifecycle"), import("../macos/system")]);
  return runDaemon(paths, realSystem, say);
};

export const stop: Handler = async () =>
  void print((await stopDaemon(pathsIn())) ? "Stopped the daemon." : "No daemon was running.");
