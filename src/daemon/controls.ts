/** The owner's commands. They work while all else is refused. */
import { z } from "zod";
import { needsApproval } from "../conversation/clearance";
import { approveDraft, openDraft, rejectDraft } from "../conversation/drafts";
import type { Access } from "../conversation/guard";
import { bearersByName, pinnedChats } from "../conversation/pins";
import { presence } from "../conversation/presence";
import { ImsgcError, invalidInput, needsTerminal, problemOf } from "../errors";
import { explain, namesIn } from "../policy/policy";
import { sealedText } from "../policy/seal";
import { foldName } from "../search/fold";
import { DAY, isoDate } from "../time";
import { folderView } from "../tools/mail";
import { recipientOf, sendInput, wordsOf } from "../tools/send";
import { version } from "../version";
import { AGENT_CONTROLS } from "./agent-controls";
import { clientSections } from "./client-sections";
import { type ControlContext, control } from "./control";
import { daemonChecks } from "./doctor";
import { automationConsent, diskAccess, pairing } from "./setup";

const nothing = z.strictObject({});
const token = z.strictObject({ token: z.string().max(200) });

function requireTerminal({ hello }: ControlContext, what: string): void {
  if (!hello.terminal) throw needsTerminal(what);
}

/** Lockdown counts too: breaking a seal must not be a way round it. */
function isSealed({ conversation }: ControlContext): boolean {
  return conversation.guard.layers.hasSeal();
}

function refuseUnderSeal(context: ControlContext, message: string, fix: string): void {
  if (!isSealed(context)) return;
  const problem = { code: "sealed", rule: "seal", message, fix };
  context.conversation.guard.access(context.origin).record({}, problem);
  throw ImsgcError.from(problem);
}

/** Any project can name anyone, so what a name means is shown only where the rules let the caller see that chat. */
function visiblePins(
  { conversation }: ControlContext,
  access: Access,
  names: string[],
): { name: string; chats: string[] }[] {
  if (names.length === 0 || access.halt) return [];
  try {
    const { scope } = access;
    access.record({ tool: "policy show" });
    return names.map((name) => ({
      name,
      chats: pinnedChats(conversation.state, "allowed", name).filter((key) => scope.sees({ key })),
    }));
  } catch {
    // With no chat.db or no audit, the rules themselves must still be shown.
    return [];
  }
}

const CONTROLS = {
  ...AGENT_CONTROLS,

  status: control(nothing, (_, context) => {
    const { conversation, origin } = context;
    const { guard, outbox, questions } = conversation;
    conversation.tick();
    const access = guard.access(origin);
    const mayRead = !access.objection({ capability: "read" });
    let problem = access.halt ?? context.backend.feed?.problem;
    try {
      if (mayRead) access.scope;
    } catch (error) {
      problem = problemOf(error);
    }
    // Tasks and questions come from chats and projects that a shell's own rules may hide.
    const withText = context.hello.terminal && mayRead && !problem;
    if (withText) access.record({ tool: "status" });
    const troubled = outbox.where("status IN ('failed', 'unknown') AND startedAt > ?", guard.now() - DAY);
    return {
      version,
      pid: process.pid,
      paused: access.pause ?? false,
      sealed: isSealed(context),
      modes: explain(access.rules.policy)
        .filter(({ key, when }) => key === "mode" && !when)
        .map(({ value }) => value),
      problem,
      agents: presence(
        conversation,
        withText && access.scope.ownerChats.some((chat) => access.scope.may("read", chat)),
      ),
      drafts: outbox.count("needs_approval"),
      held: outbox.count("held"),
      questions: questions.open().length,
      failedToday: troubled.length,
    };
  }),

  policy: control(nothing, (_, context) => {
    const access = context.conversation.guard.access(context.origin);
    const { rules, halt, pause } = access;
    const names = [...new Set(namesIn(rules.policy).granting)];
    return {
      problem: rules.fault ?? (pause ? undefined : halt),
      paused: pause ?? false,
      sealed: isSealed(context),
      owner: rules.settings.ownerHandles,
      rules: rules.fault ? [] : explain(rules.policy),
      pins: visiblePins(context, access, names),
    };
  }),

  check: control(sendInput, (input, { conversation, origin: caller }) => {
    const { guard, post, clearance } = conversation;
    const origin = { ...caller, tool: "imessage_send" };
    const access = guard.access(origin);
    access.record({ tool: "policy check", result: "checked" });
    try {
      access.require({ capability: "send" });
      const chat = recipientOf(input, access);
      const { problem } = clearance.judge(
        post.envelopeFor({ kind: "message", origin, chat, text: wordsOf(input), files: input.files }),
      );
      return { allowed: !problem, needsApproval: needsApproval(problem), chatGuid: chat.guid, problem };
    } catch (error) {
      return { allowed: false, needsApproval: false, chatGuid: undefined, problem: problemOf(error) };
    }
  }),

  drafts: control(nothing, (_, { conversation: { outbox, guard }, origin, hello }) => {
    const caller = guard.access(origin);
    caller.record({ tool: "drafts" });
    // Off a terminal the caller may be an agent, which gets only the drafts to chats that it may read.
    const mayRead = (key: string): boolean =>
      !caller.objection({ capability: "read" }) && caller.scope.may("read", { key });
    const waiting = outbox.where("status = 'needs_approval' AND dueAt > ? ORDER BY id", guard.now());
    return waiting
      .filter(({ chat }) => hello.terminal || mayRead(chat))
      .map((draft) => {
        const access = guard.access(draft.origin);
        const chat = access.objection({ capability: "send" })
          ? undefined
          : access.scope.directory.byKey.get(draft.chat)?.[0];
        const { text, files, members } = draft.letter!;
        return {
          token: draft.token!,
          agent: draft.origin!.name,
          chatGuid: draft.chatGuid,
          chatName: chat && access.scope.directory.nameOf(chat),
          members,
          text,
          files: files.map(({ path, bytes }) => ({ path, bytes })),
          expiresAt: isoDate(draft.dueAt!),
        };
      });
  }),

  approve: control(token, ({ token }, context) => {
    requireTerminal(context, "approve");
    refuseUnderSeal(
      context,
      "Under a seal only the phone approves",
      "Answer the prompt in the owner's chat with 👍 or its code.",
    );
    const draft = openDraft(context.conversation, token);
    approveDraft(context.conversation, draft, "terminal");
    return context.conversation.post.receipt(draft.id, context.call);
  }),

  reject: control(token, ({ token }, { conversation }) => {
    rejectDraft(conversation, openDraft(conversation, token));
    return { rejected: true };
  }),

  "chats --all": control(nothing, (_, context) => {
    requireTerminal(context, "chats --all");
    refuseUnderSeal(context, "Under a seal, chats outside the policy cannot be listed", "Run `imsgc unseal` first.");
    const { guard, store } = context.conversation;
    const access = guard.access(context.origin);
    access.record({});
    const directory = store.refresh(access.rules.settings.region);
    const chats = store.recency.newestFirst(directory.chats);
    return { chats: chats.map((chat) => ({ guid: chat.guid, name: directory.nameOf(chat) })) };
  }),

  "mail folders --all": control(nothing, async (_, context) => {
    requireTerminal(context, "mail folders --all");
    refuseUnderSeal(context, "Under a seal, folders outside the policy cannot be listed", "Run `imsgc unseal` first.");
    context.conversation.guard.access(context.origin).record({}, undefined, { sync: true });
    const { folders } = await (await context.mail()).open();
    return { folders: folders.all.map(folderView) };
  }),

  clients: control(nothing, (_, context) => clientSections(context)),

  /** The text that `imsgc seal` would write, and the name behind each GUID in it. */
  "seal preview": control(nothing, (_, context) => {
    requireTerminal(context, "seal");
    const { guard, store, state } = context.conversation;
    guard.access(context.origin).record({});
    const { document, layer } = guard.layers.ownersFile();
    const names: Record<string, string> = {};
    const text = sealedText(document, layer, (name) => {
      let keys = pinnedChats(state, "allowed", foldName(name));
      // Under an existing seal, resolving a new name would be a way to look people up without the password.
      if (keys.length === 0 && !isSealed(context)) {
        const bearers = bearersByName(store.refresh(layer.settings.region)).get(foldName(name)) ?? [];
        keys = bearers.length === 1 ? bearers[0]! : [];
      }
      if (keys.length === 0) {
        const fix = isSealed(context)
          ? "Run `imsgc unseal` first, or name it by its address or GUID."
          : "Name it by its GUID, from `imsgc chats --all`.";
        throw new ImsgcError("chat_not_found", `"${name}" does not name exactly one chat, so it cannot be sealed`, {
          fix,
        });
      }
      for (const key of keys) names[`any;${key}`] = name;
      return keys.map((key) => `any;${key}`);
    });
    return { text, names };
  }),

  doctor: control(nothing, (_, context) => daemonChecks(context)),
  "init access": control(nothing, (_, context) => diskAccess(context)),
  "init automation": control(nothing, (_, context) => automationConsent(context)),
  "init pair": control(nothing, (_, context) => {
    requireTerminal(context, "init");
    refuseUnderSeal(context, "Under a seal, the owner cannot be changed", "Run `imsgc unseal` first.");
    return pairing(context);
  }),

  /** The command itself has acted, since it must work even when the daemon does not. */
  record: control(
    z.strictObject({ event: z.enum(["pause", "resume", "seal", "unseal"]) }),
    ({ event }, { conversation, origin }) => {
      conversation.tick();
      conversation.guard.access(origin).record({ tool: event });
      return {};
    },
  ),
};

export type Controls = { [Name in keyof typeof CONTROLS]: Awaited<ReturnType<(typeof CONTROLS)[Name]>> };

export function runControl(name: string, args: unknown, context: ControlContext): unknown {
  if (!Object.hasOwn(CONTROLS, name)) throw invalidInput("The daemon has no such command", "Run `imsgc --help`.");
  const origin =
    name === "check" || name === "policy" || name === "status" || name === "drafts"
      ? context.origin
      : { ...context.origin, tool: name };
  return CONTROLS[name as keyof typeof CONTROLS](args, { ...context, origin });
}
