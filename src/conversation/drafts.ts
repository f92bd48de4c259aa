/** Messages that wait for the owner's approval. A draft is its outbox entry, so approving can send nothing else. */
import { ImsgcError, type Problem } from "../errors";
import type { Chat } from "../messages/directory";
import { size } from "../units";
import { masked, oneLine } from "./compose";
import type { Conversation } from "./conversation";
import { auditFacts } from "./courier";
import type { Entry, Envelope } from "./outbox";
import { ownersChat } from "./resolve";

const REJECTED: Problem = {
  code: "draft_rejected",
  message: "The owner rejected this message",
  fix: "Do not send it again unless the owner asks for it.",
};
const EXPIRED: Problem = {
  code: "draft_expired",
  message: "The draft was not approved within an hour",
  fix: "Send it again without `token` to ask once more.",
};

export function openDraft({ outbox, guard }: Conversation, token: string): Entry {
  const [draft] = outbox.where("token = ?", token.trim().toLowerCase());
  if (draft?.status === "needs_approval" && draft.dueAt! > guard.now()) return draft;
  const fate = draft?.approved
    ? "was already approved"
    : draft?.problem?.code === REJECTED.code
      ? "was rejected"
      : "is no longer open";
  throw new ImsgcError("draft_not_open", draft ? `That draft ${fate}` : "No draft has that token", {
    fix: "`imsgc drafts` lists those that are waiting.",
  });
}

/** If the rules refuse it now, this throws and the draft stays open. */
export function approveDraft(conversation: Conversation, draft: Entry, by: "terminal" | "phone"): void {
  const { outbox, clearance, courier } = conversation;
  const { problem, access } = clearance.judge({ ...(draft as Envelope), approved: true });
  access.record({ ...auditFacts(draft, draft.digest), tool: `approve (${by})` }, problem);
  if (problem) throw ImsgcError.from(problem);
  outbox.approve(draft.id);
  if (by === "terminal") conversation.questions.closeAbout(draft.token!, "answered");
  courier.wake();
}

export function rejectDraft({ courier }: Conversation, draft: Entry): void {
  courier.conclude(draft, "failed", REJECTED);
}

export function expireDrafts({ outbox, courier, guard }: Conversation): void {
  for (const draft of outbox.where("status = 'needs_approval' AND dueAt <= ?", guard.now()))
    courier.conclude(draft, "failed", EXPIRED);
}

/** Shows the owner, and only the owner, everything that approving would send and to whom. */
export function promptForDraft({ guard, questions, state }: Conversation, draft: Entry, chat: Chat): void {
  const access = guard.access();
  const { directory } = access.scope;
  const { text, files } = draft.letter!;
  const roster = state.one<{ members: string }>("SELECT members FROM rosters WHERE chat = ?", chat.key);
  const describe = (member: string): string => {
    const isNew = roster && !JSON.parse(roster.members).includes(member);
    return [directory.contactName(member), member, isNew && "(NEW)"].filter(Boolean).join(" ");
  };
  const members = chat.members.map(describe).join(", ");
  const to = chat.address ? members : `the group “${oneLine(directory.nameOf(chat), 60)}” (${members})`;
  const attached = files.map(({ path, bytes }) => `📎 ${oneLine(path, 300)} (${size(bytes)})\n`).join("");
  // The agent's words come last and are indented, so that they cannot pose as the heading.
  const prompt =
    `${draft.origin!.name} wants to send to ${to}:\n${attached}${text ? text.replace(/^/gm, "> ") : ""}`.trimEnd();
  try {
    if (masked(access, ownersChat(access.scope), prompt) !== prompt) return;
  } catch {
    // With no chat to ask in, the draft waits for a terminal.
    return;
  }
  const gist = `send to ${oneLine(directory.nameOf(chat), 40)}`;
  questions.prompt({
    kind: "draft",
    text: prompt,
    gist,
    subject: draft.token!,
    origin: draft.origin,
    deadline: draft.dueAt!,
  });
}

/** The phone that approved a draft hears how it went; any other end closes its prompt. */
export function reportDraft({ questions, post, guard }: Conversation, draft: Entry): void {
  const prompt = questions.about(draft.token!);
  if (prompt?.status === "open") questions.close(prompt, draft.problem === EXPIRED ? "expired" : "cancelled");
  if (!prompt?.answer || !draft.approved || draft.status === "pending") return;
  const { directory } = guard.access().scope;
  const [chat] = directory.byKey.get(draft.chat) ?? [];
  const to = oneLine(chat ? directory.nameOf(chat) : draft.chat.slice(2), 60);
  const words = { sent: `Sent to ${to}.`, unknown: `The message to ${to} may not have gone. Look at that chat.` };
  post.say("reply", words[draft.status as keyof typeof words] ?? `Not sent to ${to}. ${draft.problem?.message}.`);
}
