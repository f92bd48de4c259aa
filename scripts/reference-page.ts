import { join } from "node:path";
import { COMMANDS } from "../src/cli/commands";
import { listingOf, TOOLS } from "../src/tools/registry";
import type { Tool } from "../src/tools/tool";

export const REFERENCE = join(import.meta.dir, "../docs/reference.md");

interface Schema {
  type?: string;
  enum?: string[];
  items?: Schema;
  anyOf?: Schema[];
  default?: unknown;
  maximum?: number;
  maxItems?: number;
  description?: string;
}

function table(heading: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return rows.length ? [heading, heading.map(() => "---"), ...rows].map(line).join("\n") : "";
}

function typeOf({ type = "any", items, anyOf, enum: choices }: Schema): string {
  if (choices) return choices.map((choice) => `\`${choice}\``).join(", ");
  if (anyOf) return anyOf.map(typeOf).join(" or ");
  return items ? `list of ${typeOf(items)}` : type;
}

function toolSection(tool: Tool): string[] {
  const { properties = {}, required = [] } = listingOf(tool).inputSchema;
  const rows = Object.entries<Schema>(properties).map(([name, schema]) => {
    const most = schema.maxItems ?? schema.maximum ?? Number.POSITIVE_INFINITY;
    const notes = [
      required.includes(name) && "Required",
      schema.description?.replace(/\.$/, ""),
      schema.default !== undefined && `Default \`${JSON.stringify(schema.default)}\``,
      most < Number.MAX_SAFE_INTEGER && `At most ${most}`,
    ];
    return [`\`${name}\``, typeOf(schema), notes.filter(Boolean).join(". ")];
  });
  const needs = tool.capability === "none" ? "" : ` Needs the \`${tool.capability}\` capability.`;
  return [`### ${tool.name}`, tool.description + needs, table(["Argument", "Type", "Notes"], rows)];
}

function commandSection(name: string): string[] {
  const { usage, summary, example, options } = COMMANDS[name]!;
  const rows = Object.entries(options).flatMap(([option, { value, repeatable, help }]) =>
    help ? [[`\`--${option}${value ? ` ${value}` : ""}\``, repeatable ? `${help}; can be repeated` : help]] : [],
  );
  const heading = `### imsgc ${name}${usage ? ` ${usage}` : ""}`;
  return [heading, `${summary}.`, `\`\`\`sh\n${example}\n\`\`\``, table(["Option", "Meaning"], rows)];
}

export function reference(): string {
  const parts = [
    "# Reference",
    "The [tools](#tools) that an agent calls and the [commands](#commands) that you type. `scripts/reference` writes this page from the code.",
    "## Tools",
    "A client is offered only the tools that its policy allows. An error is `{error: {code, message, fix}}`.",
    ...TOOLS.flatMap(toolSection),
    "## Commands",
    "Each takes `--help`. Results go to stdout, and everything else to stderr.",
    ...Object.keys(COMMANDS).flatMap(commandSection),
  ];
  const format = [process.execPath, "--bun", "biome", "format", `--stdin-file-path=${REFERENCE}`];
  const stdin = Buffer.from(parts.filter(Boolean).join("\n\n"));
  const { success, stdout, stderr } = Bun.spawnSync(format, { stdin, cwd: join(import.meta.dir, "..") });
  if (!success) throw new Error(`Biome could not format the page: ${stderr}`);
  return stdout.toString();
}

if (import.meta.main) await Bun.write(REFERENCE, reference());
