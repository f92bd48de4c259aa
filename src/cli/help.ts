import { ImsgcError } from "../errors";
import { editDistance } from "../search/edit-distance";
import { COMMANDS } from "./commands";
import { table } from "./terminal";

/** All commands, or those of one group such as `policy`; empty if there is no such group. */
export function overview(group?: string): string {
  const names = Object.keys(COMMANDS).filter((name) => !group || name.startsWith(`${group} `));
  const list = table(names.map((name) => [`  ${name} ${COMMANDS[name]!.usage ?? ""}`, COMMANDS[name]!.summary]));
  if (group) return list;
  return `imsgc connects a coding agent to iMessage, under rules it cannot talk its way past.\n\n${list}\n\n\`imsgc COMMAND --help\` shows its options and an example.`;
}

export function commandHelp(name: string): string {
  const { usage, summary, example, options } = COMMANDS[name]!;
  const rows = Object.entries(options).flatMap(([option, { value, repeatable, help }]) =>
    help ? [[`  --${option} ${value ?? ""}`, repeatable ? `${help}; can be repeated` : help]] : [],
  );
  const synopsis = ["Usage: imsgc", name, rows.length && "[options]", usage].filter(Boolean).join(" ");
  return [summary, synopsis, table(rows), `Example: ${example}`].filter(Boolean).join("\n\n");
}

export function unknownCommand(typed: string): ImsgcError {
  const near = Object.keys(COMMANDS).filter(
    (name) => editDistance(typed.slice(0, 40), name.split(" ")[0]!) <= (typed.length > 4 ? 2 : 1),
  );
  const fix = near.length
    ? `Did you mean ${near.map((name) => `\`imsgc ${name}\``).join(" or ")}?`
    : "`imsgc --help` lists the commands.";
  return new ImsgcError("usage", `"${typed}" is not a whole imsgc command`, { fix });
}
