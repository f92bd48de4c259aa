/** A backend on another machine must be brought up to date before a call reads it. This Mac's own needs nothing. */
import type { Origin } from "../conversation/guard";
import { SECOND } from "../time";
import type { Services, Tool } from "./tool";

/** How long a call waits for older history. A chat's latest messages are there already. */
const HISTORY_WAIT_MS: Record<string, number> = { imessage_search: 20 * SECOND, imessage_history: 5 * SECOND };
const AUDIT_WAIT_MS = 5 * SECOND;

export interface Coverage {
  complete?: false;
  progress?: string;
}

/** Returns what the result must say about history that has not been read yet. Throws if the server fails. */
export async function prepareBackend(
  { backend, conversation }: Services,
  origin: Origin,
  tool: Tool,
  args: unknown,
): Promise<Coverage | undefined> {
  const { feed } = backend;
  const { capability } = tool;
  // A call that is about to be refused must not make the daemon fetch anything.
  const refused = conversation.guard.access(origin).objection(capability === "none" ? {} : { capability });
  if (!feed || refused || capability === "mail") return undefined;
  // These two report an outage in their own way: a notice is held until it is over.
  if (capability === "none" || capability === "notify") return void (await feed.freshen().catch(() => {}));
  await feed.freshen();
  const { guid, replyTo, around, since } = Object(args);
  const named = guid ?? replyTo ?? around;
  if (typeof named === "string") await feed.fetch(named.slice(0, 200));
  const waitMs = HISTORY_WAIT_MS[since < feed.replica.wholeSince ? "imessage_history" : tool.name];
  if (waitMs) await feed.fill(waitMs);
  if (waitMs || /chats|attachment/.test(tool.name)) await feed.audit(AUDIT_WAIT_MS);
  const progress = waitMs && feed.replica.shortfall;
  return progress ? { complete: false, progress } : undefined;
}
