/** icloud-mcp's policy.json, as [client.…] sections that give nobody more than they had. */
import { z } from "zod";
import { ownCommand } from "../daemon/client";
import { type ImsgcError, invalidInput } from "../errors";
import { ALL_ACCOUNTS } from "../mail/folders";
import { folderLocator, parseFolderLocator } from "../mail/locator";
import type { Table } from "../policy/toml-document";
import type { TomlEditor } from "../policy/toml-editor";
import type { Imported } from "./import";

const DEFAULT = "default";
const MAX_CLIENTS = 100;

const folder = z.string().refine(parseFolderLocator, "is not a folder's locator");
const scope = z.union([z.literal("*"), z.strictObject({ folders: z.array(folder).min(1) })], {
  error: 'must be "*" or {"folders": [one folder locator or more]}',
});
const clientSchema = z
  .strictObject({
    id: z.string().regex(/^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/, "must be up to 64 letters, digits, dots or dashes"),
    transport: z.enum(["stdio", "http"]),
    tools: z.array(z.enum(["list_folders", "search_mail", "get_message_metadata", "get_message_bodies"])).min(1),
    mailScope: scope,
    allowBodies: z.boolean(),
    bearerTokenEnv: z
      .string()
      .regex(/^[A-Z_][A-Z0-9_]*$/, "must name a variable, in capitals")
      .optional(),
  })
  .refine(({ transport, bearerTokenEnv }) => (transport === "http") === (bearerTokenEnv !== undefined), {
    path: ["bearerTokenEnv"],
    error: "is needed for http, and not allowed for stdio",
  });
const policySchema = z.strictObject({ version: z.literal(1), clients: z.array(clientSchema).min(1) });

type Client = z.infer<typeof clientSchema>;

function readClients(text: string, file: string): Client[] {
  const invalid = (problem: string): ImsgcError =>
    invalidInput(`${file}: ${problem}`, "icloud-mcp would refuse it too. Correct it, and import it again.");
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw invalid("not valid JSON (look for a comment, a trailing comma or curly quotes)");
  }
  const { data, error } = policySchema.safeParse(json);
  if (error)
    throw invalid(`\`${z.core.toDotPath(error.issues[0]!.path) || "the top level"}\`: ${error.issues[0]!.message}`);
  if (data.clients.length > MAX_CLIENTS)
    throw invalidInput(`${file} has more than ${MAX_CLIENTS} clients`, "Import them from several files.");
  const repeated = data.clients.find(({ id }, n) => data.clients.findIndex((other) => other.id === id) !== n);
  if (repeated) throw invalid(`two clients are called ${repeated.id}`);
  // Here that name means every caller that gives none.
  return data.clients.map((client) => (client.id === DEFAULT ? { ...client, id: "icloud-default" } : client));
}

function sectionFor({ transport, bearerTokenEnv, tools, mailScope, allowBodies }: Client) {
  // icloud-mcp never showed On My Mac, so its "*" is less than imsgc's.
  const folders =
    mailScope === "*" ? [ALL_ACCOUNTS] : mailScope.folders.map((one) => folderLocator(parseFolderLocator(one)!));
  // Without that tool it had no way to a body, and must not get one through search.
  const mail = { folders, allow_bodies: allowBodies && tools.includes("get_message_bodies") };
  return { transport, ...(bearerTokenEnv && { token_env: bearerTokenEnv }), mode: "read", tools, mail };
}

/** A section can only narrow, so the top level grows to hold the new clients, and the others keep what it was. */
function widenTopLevel(config: TomlEditor, wanted: { folders: string[]; allow_bodies: boolean }[]): void {
  const others = [...new Set([DEFAULT, ...Object.keys(config.get("client") ?? {})])];
  const had = (config.get("mail", "folders") ?? []) as string[];
  const added = had.includes("*") ? [] : wanted.flatMap(({ folders }) => folders).filter((one) => !had.includes(one));
  const addsBodies = !config.get("mail", "allow_bodies") && wanted.some(({ allow_bodies }) => allow_bodies);
  if (added.length) config.set(["mail", "folders"], [...had, ...new Set(added)]);
  if (addsBodies) config.set(["mail", "allow_bodies"], true);
  for (const id of others) {
    const section = ["client", id];
    const own = (config.get(...section, "mail", "folders") ?? ["*"]) as string[];
    if (added.length && own.some((one) => !had.includes(one))) {
      if (had.length > 0 && !own.includes("*")) {
        const message = `[client.${id}] names folders that [mail] does not, and could gain them by this import`;
        throw invalidInput(message, "Make its `mail.folders` entries of those under [mail], and import again.");
      }
      config.set([...section, "mail", "folders"], had, section);
    }
    if (addsBodies) config.set([...section, "mail", "allow_bodies"], false, section);
  }
}

export function importIcloudPolicy(text: string, file: string, config: TomlEditor): Imported {
  const isNew = config.text === "";
  const clients = readClients(text, file);
  const sections = new Map(clients.map((client) => [client.id, sectionFor(client)]));
  for (const [id, section] of sections) {
    const existing = config.get("client", id);
    if (existing === undefined || Bun.deepEquals(existing, section)) continue;
    throw invalidInput(`The config already has another [client.${id}]`, "Remove or rename one of the two.");
  }
  if (clients.some(({ id }) => id === "icloud-default") && sections.size < clients.length) {
    throw invalidInput("Client `default` becomes `icloud-default`, and that id is taken", "Rename one of the two.");
  }
  if (isNew) config.set(["mode"], "read");
  const fresh = [...sections].filter(([id]) => config.get("client", id) === undefined);
  widenTopLevel(
    config,
    fresh.map(([, { mail }]) => mail),
  );
  if (isNew) config.set(["client", DEFAULT, "mode"], "off");
  for (const [id, section] of fresh) config.set(["client", id], section);
  return { notes: notesFor(clients, config, isNew), next: launchCommands(clients) };
}

function notesFor(clients: Client[], config: TomlEditor, isNew: boolean): string[] {
  const { mode, tools, transport } = config.get() as Table;
  const scopes = clients.flatMap(({ mailScope }) => (mailScope === "*" ? [] : mailScope.folders));
  return [
    ...[...new Set(scopes)].map((locator) => `${locator} is ${parseFolderLocator(locator)!.path.join("/")}.`),
    isNew && "Messages stays off, and so do callers with no --client, until you change `mode` and [client.default].",
    (mode === "off" || mode === "notify") && `mode = "${mode}" refuses all mail, and is left as it is.`,
    Boolean(tools || transport) && "The top level's `tools` and `transport` bind these clients too.",
  ].filter((note) => typeof note === "string");
}

function launchCommands(clients: Client[]): string {
  const imsgc = ownCommand()
    .map((word) => Bun.$.escape(word))
    .join(" ");
  const overHttp = clients.filter(({ transport }) => transport === "http");
  const lines = clients.filter((client) => !overHttp.includes(client)).map(({ id }) => `  ${imsgc} mcp --client ${id}`);
  const tokens = overHttp.map(({ id, bearerTokenEnv }) => `${bearerTokenEnv} for ${id}`).join(", ");
  if (tokens) lines.push(`  ${imsgc} mcp --http   # with the same tokens set: ${tokens}`);
  return `In place of icloud-mcp, start:\n${lines.join("\n")}`;
}
