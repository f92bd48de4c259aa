import { codeOf, ImsgcError, problemOf, reasonOf } from "../errors";
import { isServiceCopy } from "../macos/service-paths";
import { version } from "../version";
import type { Command, Invocation } from "./command";
import { COMMANDS } from "./commands";
import { isTerminal, print, printJson, printProblem } from "./terminal";

/** Returns the exit status. It is never 2, which a coding agent takes from a hook as an order to keep working. */
export async function run(args: string[]): Promise<number> {
  const argv = args.length === 0 && !isTerminal(0) ? ["mcp"] : args;
  const name = [argv.slice(0, 2).join(" "), argv[0] ?? ""].find((candidate) => Object.hasOwn(COMMANDS, candidate));
  const rest = argv.slice(name?.split(" ").length ?? 0);
  const own = rest.slice(0, rest.includes("--") ? rest.indexOf("--") : undefined);
  try {
    if (isServiceCopy() && argv.join() !== "daemon")
      throw new ImsgcError("usage", "This copy holds the grants, so it runs only the daemon", { fix: "Use `imsgc`." });
    if (!name) return await runWithoutCommand(argv);
    const command = COMMANDS[name]!;
    if (own.includes("--help") || own.includes("-h")) {
      print((await import("./help")).commandHelp(name));
      return 0;
    }
    const invocation = await parse(name, command, rest);
    return (await (await command.load())(invocation)) ?? 0;
  } catch (error) {
    if (own.includes("--json")) printJson({ error: problemOf(error) });
    printProblem(problemOf(error));
    return 1;
  }
}

async function runWithoutCommand([first = "help", ...rest]: string[]): Promise<number> {
  const { commandHelp, overview, unknownCommand } = await import("./help");
  if (first === "--version" || first === "-v") print(version);
  else if (first === "help" && Object.hasOwn(COMMANDS, rest.join(" "))) print(commandHelp(rest.join(" ")));
  else if (["help", "--help", "-h"].includes(first)) print(overview());
  else if (rest.includes("--help") && overview(first)) print(overview(first));
  else throw unknownCommand(first);
  return 0;
}

async function parse(name: string, command: Command, args: string[]): Promise<Invocation> {
  const usageError = (
    message: string,
    fix = `For example: ${command.example}. \`imsgc ${name} --help\` says more.`,
  ): ImsgcError => new ImsgcError("usage", message, { fix });
  let values: Record<string, unknown> = {};
  let words = args;
  // Every value stays a string: a parser that guesses types turns +12025550100 into a number.
  if (args.some((arg) => arg.startsWith("-"))) {
    const { parseArgs } = await import("node:util");
    const options = Object.entries(command.options).map(([option, { value }]) => [
      option,
      { type: value ? "string" : "boolean", multiple: true },
    ]);
    try {
      ({ values, positionals: words } = parseArgs({
        args,
        options: Object.fromEntries(options),
        allowPositionals: true,
      }));
    } catch (error) {
      const unknown = codeOf(error).endsWith("UNKNOWN_OPTION");
      const hint = unknown
        ? `\`imsgc ${name} --help\` lists the options. Put -- before text that starts with a dash.`
        : "For a value that starts with a dash, write --option=-value.";
      throw usageError(reasonOf(error).split(/\.\s/)[0]!, hint);
    }
  }
  const list = (option: string): string[] | undefined => values[option] as string[] | undefined;
  const repeated = Object.keys(values).find(
    (option) => list(option)!.length > 1 && !command.options[option]!.repeatable,
  );
  if (repeated) throw usageError(`--${repeated} is given more than once`);
  const [least, most] = command.words ?? [0, 0];
  if (words.length < least) throw usageError(`\`imsgc ${name}\` needs ${command.usage}`);
  if (words.length > most) throw usageError(`\`imsgc ${name}\` does not take "${words[most]}"`);
  return {
    words,
    list,
    text: (option) => list(option)?.[0],
    flag: (option) => option in values,
    number(option) {
      const text = list(option)?.[0];
      if (text !== undefined && !/^\d+(\.\d+)?$/.test(text.trim())) throw usageError(`--${option} takes a number`);
      return text === undefined ? undefined : Number(text);
    },
  };
}
