/** The checks that need the daemon's permissions. They count only what the policy lets its caller read. */
import type { Check } from "../checks";
import { ownersChat } from "../conversation/resolve";
import { problemOf } from "../errors";
import { startedByLaunchd } from "../macos/service-paths";
import { ALL_TIME } from "../messages/transcript";
import { SECOND } from "../time";
import type { Services } from "../tools/tool";
import { plural } from "../units";
import { version } from "../version";
import type { ControlContext } from "./control";
import { routeChecks } from "./doctor-routes";
import { automationChecks, sendCheck } from "./doctor-sending";
import { checksWithin } from "./doctor-timeout";
import { mailChecks } from "./mail-checks";

const PART_TIMEOUT_MS = 6 * SECOND;
const SAMPLE = { chats: 20, rows: 200 };
const TOLERATED_DAMAGE = 0.02;
/** Without these there is no text, no chat or no telling who wrote. */
const NEEDED_COLUMNS = ["guid", "date", "is_from_me", "handle_id", "service", "attributedBody"];
const FEATURE_COLUMNS = {
  thread_originator_guid: "inline replies",
  associated_message_guid: "reactions",
  date_edited: "edits",
};

const bounded = checksWithin(PART_TIMEOUT_MS);

export async function daemonChecks(context: ControlContext) {
  context.conversation.guard.access(context.origin).record({});
  const [read, mail, automation, others] = await Promise.all([
    bounded("read", () => readChecks(context)),
    bounded("mail", () => mailChecks(context)),
    bounded("automation", () => automationChecks(context)),
    bounded("routes", () => routeChecks(context)),
  ]);
  // A route that can send reports `ok`.
  const routes = [...automation, ...others];
  const owner = read.find(({ id }) => id === "owner");
  const checks = [...read, ...mail, ...routes, sendCheck(context, routes, owner)];
  return { version, byLaunchd: startedByLaunchd(), checks };
}

async function readChecks(services: Services): Promise<Check[]> {
  const { guard, store } = services.conversation;
  const access = guard.access();
  const unused = access.objection({ capability: "read" }) && access.objection({ capability: "notify" });
  if (unused && !access.halt) return [{ id: "read", status: "skip", detail: "The policy allows no use of Messages" }];
  try {
    await services.backend.prepare(PART_TIMEOUT_MS - SECOND);
    store.db.refresh();
  } catch (error) {
    const { code } = problemOf(error);
    // Someone who only reads Mail may never have opened Messages.
    if (code !== "database_missing" || access.halt || access.rules.settings.ownerHandles.length) throw error;
    return [{ id: "read", status: "skip", detail: "There is no Messages database, and no owner is set" }];
  }
  const holder = startedByLaunchd() ? "the service's own grant" : "the permissions of the app that started it";
  const how = services.backend.feed ? "through BlueBubbles" : `with ${holder}`;
  const read: Check = { id: "read", status: "ok", detail: `The daemon reads Messages, ${how}` };
  const schema = schemaCheck(services);
  if (access.halt || schema.status === "fail") return [read, schema];
  return [read, schema, decodeCheck(services), contactsCheck(services), ownerCheck(services)];
}

function schemaCheck({ conversation: { store } }: Services): Check {
  const lacks = (column: string): boolean => !store.db.has(`message.${column}`);
  const missing = NEEDED_COLUMNS.filter(lacks);
  const lost = Object.entries(FEATURE_COLUMNS).flatMap(([column, feature]) => (lacks(column) ? feature : []));
  if (missing.length) {
    const fix = "Upgrade imsgc. If it is current, report this with your macOS version.";
    return { id: "schema", status: "fail", detail: `chat.db has no column ${missing.join(", ")}`, fix };
  }
  if (lost.length === 0) return { id: "schema", status: "ok", detail: "chat.db has the columns that imsgc needs" };
  const detail = `This chat.db does not record ${lost.join(" or ")}`;
  return { id: "schema", status: "warn", detail, fix: "Upgrade to macOS 13 or later." };
}

function decodeCheck({ conversation: { guard, store } }: Services): Check {
  const chats = store.recency.newestFirst(guard.access().scope.readable.chats, SAMPLE.chats);
  const rows = store.rows(chats.slice(0, SAMPLE.chats), "older", ALL_TIME, SAMPLE.rows);
  if (rows.length === 0) return { id: "decode", status: "skip", detail: "The readable chats have no messages" };
  const damaged = rows.filter((row) => row.damaged).length;
  const detail = `Decoded ${rows.length - damaged} of the last ${plural(rows.length, "message")} in readable chats`;
  if (damaged / rows.length <= TOLERATED_DAMAGE) return { id: "decode", status: "ok", detail };
  const fix = "Upgrade imsgc. If it is current, report this with your macOS version.";
  return { id: "decode", status: damaged * 2 > rows.length ? "fail" : "warn", detail, fix };
}

function contactsCheck({ conversation: { guard } }: Services): Check {
  if (guard.access().scope.directory.people.size) return { id: "contacts", status: "ok", detail: "Names are known" };
  return {
    id: "contacts",
    status: "warn",
    detail: "No contact could be read, so chats show addresses and a rule on a contact's name matches nothing",
    fix: "Turn on an account in Contacts > Settings > Accounts, or write rules with numbers and emails.",
  };
}

function ownerCheck({ conversation: { guard } }: Services): Check {
  const access = guard.access();
  if (access.objection({ capability: "notify" }))
    return { id: "owner", status: "skip", detail: "The policy allows nothing that needs the owner's chat" };
  try {
    ownersChat(access.scope);
    return { id: "owner", status: "ok", detail: "The owner's chat is there" };
  } catch (error) {
    const { message, fix } = problemOf(error);
    return { id: "owner", status: "fail", detail: message, fix: `${fix} \`imsgc init\` finds the right address.` };
  }
}
