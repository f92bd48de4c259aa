import type { RunOptions, RunResult } from "../macos/system";
import type { Paths } from "../paths";
import { readDesktop } from "./desktop";
import { Sending } from "./sending";

const idOf = (index: number): string => `5C0B7C07-0000-4000-8000-${String(index).padStart(12, "0")}`;

/** The `shortcuts` command. Every shortcut is taken to be the one that docs/routes.md describes. */
export function shortcuts(paths: Paths, args: string[], { stdin = "" }: RunOptions): RunResult {
  const { shortcuts: names, shortcutFault } = readDesktop(paths);
  const failure = { exitCode: 1, stdout: "", stderr: "Error: The operation couldn’t be completed.\n" };
  if (args.join(" ") === "list --show-identifiers")
    return { exitCode: 0, stdout: names.map((name, index) => `${name} (${idOf(index)})\n`).join(""), stderr: "" };
  if (!names.some((_, index) => args.join(" ") === `run ${idOf(index)} -i -`)) return failure;
  const { to, text } = JSON.parse(stdin);
  using sending = new Sending(paths);
  sending.send({ chat: sending.app.direct(to), route: "shortcut", text });
  return shortcutFault ? failure : { exitCode: 0, stdout: "", stderr: "" };
}
