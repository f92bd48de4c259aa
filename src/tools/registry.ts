import { z } from "zod";
import type { Access, Guard, Origin } from "../conversation/guard";
import type { Call } from "../conversation/post";
import { ImsgcError, invalidInput, type Problem, problemOf } from "../errors";
import { isHttpClient } from "../policy/clients";
import { ASK_THE_OWNER } from "../policy/field";
import { likelyKey } from "../policy/toml-document";
import { ping, policy } from "./about";
import { ask } from "./ask";
import { attachment } from "./attachment";
import { prepareBackend } from "./backend-needs";
import { chats, findChat } from "./chats";
import { history } from "./history";
import { MAIL_TOOLS } from "./mail";
import { inContractCodes } from "./mail-scope";
import { react } from "./react";
import { receive } from "./receive";
import { search } from "./search";
import { notify, send } from "./send";
import type { Context, Services, Tool } from "./tool";

export const TOOLS: readonly Tool[] = [
  ping,
  policy,
  chats,
  findChat,
  history,
  search,
  attachment,
  receive,
  notify,
  send,
  react,
  ask,
  ...MAIL_TOOLS,
];

export interface Listing {
  name: string;
  description: string;
  inputSchema: { type: "object"; properties?: Record<string, object>; required?: string[] };
  annotations: Record<string, boolean | undefined>;
}

const NOT_OVER_HTTP: Problem = {
  code: "policy_denied",
  message: 'This client\'s section no longer has transport = "http"',
  fix: ASK_THE_OWNER,
  rule: "transport",
};

const listings = new Map<Tool, Listing>();

export function listingOf(tool: Tool): Listing {
  if (!listings.has(tool)) {
    const { $schema, ...inputSchema } = z.toJSONSchema(tool.input, {
      io: "input",
      // These bounds are enforced, but telling a model about them would only cost tokens.
      override: ({ jsonSchema }) =>
        Object.assign(jsonSchema, { minLength: undefined, maxLength: undefined, minimum: undefined }),
    });
    const annotations = annotationsFor(tool.capability);
    listings.set(tool, { name: tool.name, description: tool.description, inputSchema, annotations } as Listing);
  }
  return listings.get(tool)!;
}

function annotationsFor(capability: Tool["capability"]): Listing["annotations"] {
  if (capability === "none" || capability === "read") return { readOnlyHint: true };
  if (capability === "mail")
    return { readOnlyHint: true, idempotentHint: true, destructiveHint: false, openWorldHint: true };
  // A notice can only reach the owner, so clients need not ask before one.
  return { destructiveHint: false, openWorldHint: capability !== "notify" };
}

/** A pause is brief and refuses each call with its reason, so it does not empty the list. */
export function toolsFor(guard: Guard, origin: Origin): Listing[] {
  const { rules } = guard.access(origin);
  const listed = TOOLS.filter(({ name, capability, offered }) => {
    const access = guard.accessUnder(rules, { ...origin, tool: name });
    return !objection(guard, access, capability) && offered?.(access) !== false;
  });
  return listed.map(listingOf);
}

/** The tools that need no capability must work while everything is halted, to say why it is. */
function objection(guard: Guard, access: Access, capability: Tool["capability"]): Problem | undefined {
  const { transport, client } = access.origin!;
  // The HTTP server read the config when it started, and the owner may have withdrawn this client since.
  if (transport === "http" && !isHttpClient(guard.layers.rulesFor(), client)) return access.halt ?? NOT_OVER_HTTP;
  if (capability === "none") return access.halt ? undefined : access.objection({});
  return access.objection({ capability });
}

/** The one path of every call: capability, input, target, audit, run. */
export async function callTool(
  name: string,
  args: unknown,
  caller: Origin,
  call: Call,
  services: Services,
): Promise<object> {
  const tool = TOOLS.find((candidate) => candidate.name === name);
  if (!tool) throw new ImsgcError("unknown_tool", "There is no such tool", { fix: "List the tools again." });
  const origin = { ...caller, tool: name };
  const coverage = services.backend.feed && (await prepareBackend(services, origin, tool, args));
  const access = services.conversation.guard.access(origin);
  try {
    return { ...(await permitAndRun(tool, args, { ...services, access, origin, call })), ...coverage };
  } catch (error) {
    throw tool.capability === "mail" ? ImsgcError.from(inContractCodes(problemOf(error))) : error;
  }
}

async function permitAndRun(tool: Tool, args: unknown, context: Context): Promise<object> {
  const { input, target } = await permit(tool, args, context.access, context);
  try {
    return await tool.run(input, target, context);
  } catch (error) {
    // A read that the rules cut short in mid-wait is a decision too.
    if (("read" in target || "mail" in target) && problemOf(error).rule) context.access.record({}, problemOf(error));
    throw error;
  }
}

async function permit(tool: Tool, args: unknown, access: Access, services: Services) {
  const { capability } = tool;
  let chat: string | undefined;
  try {
    const problem = objection(services.conversation.guard, access, capability);
    if (problem) throw ImsgcError.from(problem);
    const input = parseInput(tool, args);
    const target = await tool.target(input, access, services);
    const chats =
      "write" in target ? [target.write] : "read" in target && target.read !== "all readable" ? target.read : [];
    chat = chats[0]?.guid;
    for (const one of chats) access.require({ capability: capability === "none" ? "read" : capability, chat: one });
    if ("read" in target) access.record({ chat });
    if ("mail" in target) access.record({}, undefined, { sync: true });
    return { input, target };
  } catch (error) {
    const problem = problemOf(error);
    if (problem.code !== "audit_unavailable") access.record({ chat }, problem);
    throw error;
  }
}

export function parseInput<Input>(tool: Pick<Tool<Input>, "input">, args: unknown): Input {
  // Some clients fill every optional argument with null.
  const given = Object.entries(Object(args ?? {})).filter(([, value]) => value !== null);
  const result = tool.input.safeParse(Object.fromEntries(given));
  if (result.success) return result.data;
  const known = Object.keys((tool.input as unknown as z.ZodObject).shape);
  const { issues } = result.error;
  const stray = issues.find((issue) => issue.code === "unrecognized_keys")?.keys[0]?.slice(0, 60);
  const accepted = known.length ? `The arguments are: ${known.join(", ")}.` : "It takes no arguments.";
  if (stray === undefined)
    throw invalidInput(
      `\`${issues[0]!.path.join(".")}\`: ${issues[0]!.message}`,
      `Correct it and call again. ${accepted}`,
    );
  const likely = likelyKey(stray, known);
  throw invalidInput(
    `There is no argument \`${stray}\``,
    likely ? `Did you mean \`${likely}\`? ${accepted}` : accepted,
  );
}
