import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { parseAddress } from "../addresses";
import { invalidInput } from "../errors";
import { abbreviateHome, pathsIn } from "../paths";
import type { Handler } from "./command";
import { isTerminal, print } from "./terminal";

function firstConfig(handles: string[]): string {
  return `# imsgc's policy. A change applies to the next request; \`imsgc policy show\` prints all of it.
mode = "interactive"   # off | read | notify | interactive | full

[owner]
handles = ${JSON.stringify(handles)}

[chats]
allow = ["me"]         # agents may read and write these; \`imsgc chats --all\` names the rest
# read = ["*"]         # let them read more than they may write to
# deny = ["Family*"]   # never these

[content]
# file_roots = ["~/Screenshots"]   # where attachments may come from

[schedule]
# quiet_hours = ["22:00-08:00"]
`;
}

export const init: Handler = async ({ list, flag }) => {
  const paths = pathsIn();
  const file = abbreviateHome(paths.config, paths.home);
  if (existsSync(paths.config))
    return void print(`${file} already exists, and is left as it is. \`imsgc policy show\` prints its rules.`);
  const asked =
    !list("owner") && !flag("yes") && isTerminal(0)
      ? prompt("Your iPhone's number, with its country code, or its email:")
      : null;
  const handles = (list("owner") ?? [asked ?? ""]).map((typed) => parseAddress(typed) ?? "");
  if (!handles.every((handle) => /^\+|@/.test(handle))) {
    throw invalidInput(
      "The owner must be a phone number with its country code, or an email",
      "For example: imsgc init --owner +12025550100",
    );
  }
  mkdirSync(paths.folder, { recursive: true, mode: 0o700 });
  writeFileSync(paths.config, firstConfig(handles), { mode: 0o600, flag: "wx" });
  return void print(`Wrote ${file}. Agents may use only your own chat. Next:

1. Turn on your terminal in System Settings > Privacy & Security > Full Disk Access, and restart it.
2. From your phone, text this Mac's Apple Account (yourself, if it is the same one).
3. Run \`imsgc send hello\`, and allow the dialog that asks about Messages.
4. Add the server to your agent: claude mcp add -s user imsgc -- ${process.execPath} mcp`);
};
