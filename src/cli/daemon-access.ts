import { DaemonClient } from "../daemon/client";
import type { Controls } from "../daemon/controls";
import type { Invocation } from "./command";
import { isTerminal, print, printJson, say } from "./terminal";

export function connect(invocation: Invocation): DaemonClient {
  return new DaemonClient({
    role: "command",
    client: invocation.text("client"),
    terminal: isTerminal(0) && isTerminal(1),
  });
}

export function callControl<Name extends keyof Controls>(
  invocation: Invocation,
  name: Name,
  args?: object,
): Promise<Controls[Name]> {
  return connect(invocation).control(name, args);
}

/** Prints the daemon's own JSON, or the form for people. */
export function report(invocation: Invocation, result: unknown, forPeople: () => string): undefined {
  if (invocation.flag("json")) return void printJson(result);
  const text = forPeople();
  if (text) print(text);
  const { progress } = Object(result);
  if (progress) say(`Incomplete: ${progress}`);
}
