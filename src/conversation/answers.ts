/** Matches a tapback or a reply to the one question that it answers. */
import { problemOf } from "../errors";
import { editDistance } from "../search/edit-distance";
import { foldName } from "../search/fold";
import { MINUTE, SECOND } from "../time";
import { bareWord } from "./command-syntax";
import type { Conversation } from "./conversation";
import { approveDraft, openDraft, rejectDraft } from "./drafts";
import { anyGuise, authorOf, isAuthentic, type Screening } from "./gates";
import type { Disposition, Incoming } from "./inbox";
import { CODE_LENGTH, howToAnswer, optionsOf, type Question } from "./questions";
import { routeByAnswer } from "./routing";

const CLOCK_SLACK_MS = 2 * SECOND;
/** A bare reply this soon after another question closed unanswered may be meant for that one. */
const LATE_MS = 2 * MINUTE;
const HANDLED: Disposition = { kind: "handled" };

function yesOrNo(text: string): "yes" | "no" | undefined {
  const word = text.includes("?") ? "" : bareWord(text.trim()).replace(/\p{Emoji_Modifier}/gu, "");
  if (/^(y|yes|yep|yeah|ok|okay|approve|allow|👍)$/u.test(word)) return "yes";
  return /^(n|no|nope|deny|reject|👎)$/u.test(word) ? "no" : undefined;
}

export function looksLikeAnswer(text: string): boolean {
  return yesOrNo(text) !== undefined || /^\d\d?\.?$/.test(text.trim());
}

/** What the reply means for this question, or undefined if it does not answer it. */
function interpret(question: Question, reply: string): string | undefined {
  const options = optionsOf(question);
  const verdict = yesOrNo(reply);
  if (!options) return question.kind === "ask" ? (verdict ?? (reply.trim() || undefined)) : verdict;
  const word = bareWord(reply.trim()).replace(/^[@#]/, "");
  // The number shown on the phone wins over an option that is itself a number.
  const byNumber = /^\d+$/.test(word) ? options[Number(word) - 1] : undefined;
  const byText = options.find(
    (option) => [word, foldName(reply)].includes(foldName(option)) || (verdict && yesOrNo(option) === verdict),
  );
  return byNumber ?? byText ?? (verdict === "no" ? "no" : undefined);
}

/** Undefined if the message is no attempt at an answer, and so goes on as a command or a plain message. */
export function takeAnswer(
  conversation: Conversation,
  incoming: Incoming,
  { command, prefixed }: Screening,
): Disposition | undefined {
  const { questions, attempts, post } = conversation;
  const { message, chat, access } = incoming;
  const { scope } = access;
  const withOwner = scope.isOwner(chat);
  const here = (question: Question): boolean => scope.isSameConversation(question.chat, chat.key);
  const recent = questions.where("(status = 'open' OR closedAt > ?)", message.at - 10 * MINUTE).filter(here);
  const reply = (words: string): Disposition => {
    if (!incoming.backfill) post.say("reply", words, chat);
    return HANDLED;
  };
  const counts = (question?: Question): boolean => {
    const asked = (person: { address: string; isOwner: boolean }) =>
      question?.kind === "route" ? { command: { sender: person } } : { approver: person };
    return (
      isAuthentic(message) &&
      anyGuise(
        access,
        authorOf(access, message),
        (person) => !access.objection({ capability: "ask", chat, ...asked(person) }),
      )
    );
  };
  const answer = (question: Question, text: string): Disposition | undefined =>
    counts(question) ? settle(conversation, incoming, question, text, reply) : undefined;

  const target =
    message.tapback?.target ?? (prefixed && !looksLikeAnswer(command.unprefixed) ? undefined : message.replyTo);
  const [pointedAt] = questions.where("entry = ?", attempts.entryOf(target ?? "")).filter(here);
  if (message.tapback) {
    const verdict = { like: "yes", dislike: "no" }[message.tapback.reaction] ?? yesOrNo(message.tapback.reaction);
    return pointedAt && verdict && !message.tapback.removed ? answer(pointedAt, verdict) : undefined;
  }
  // Over SMS, and on old phones, a tapback arrives as text that quotes the question and its code.
  if (
    /^\p{L}[^\n"“«]{0,40}["“«]/u.test(message.text) &&
    /["”»]$/.test(message.text) &&
    recent.some(({ code }) => message.text.includes(`“${code} `) || message.text.includes(` ${code}”`))
  )
    return undefined;

  const words = (prefixed ? command.unprefixed : message.typed).trim().split(/\s+/);
  const edges = [0, words.length - 1].map((index) => ({
    index,
    word: bareWord(words[index]!).replace(/^["#]|"$/g, ""),
  }));
  for (const { index, word } of edges) {
    const question = word.length === CODE_LENGTH ? questions.get(word) : undefined;
    if (!question || !here(question)) continue;
    if (pointedAt && pointedAt.code !== question.code)
      return counts()
        ? reply(`That replies to ${pointedAt.code} but names ${word}, so neither was answered.`)
        : undefined;
    const approvedByCode =
      words.length === 1 && !words[0]!.includes("?") && (question.kind === "draft" || question.kind === "permission");
    return answer(question, approvedByCode ? "yes" : words.toSpliced(index, 1).join(" "));
  }
  const mistyped = edges.find(({ index, word }) => {
    const nearly = recent.some(({ code }) => word.length < 8 && editDistance(word, code) <= 1);
    const rest = words.toSpliced(index, 1).join(" ");
    return nearly || (/^[^\W\daeiouy_]{5}$/.test(word) && (withOwner || recent.length > 0) && looksLikeAnswer(rest));
  });
  if (mistyped && counts())
    return reply(`There is no request ${mistyped.word}, so nothing was answered.${listOpen(recent)}`);
  if (pointedAt) return answer(pointedAt, words.join(" "));
  if (message.replyTo || (prefixed && !looksLikeAnswer(command.unprefixed)) || !message.text) return undefined;

  const text = prefixed ? command.unprefixed : message.typed;
  const seen = recent.filter((question) => askedAt(conversation, question) <= message.at + CLOCK_SLACK_MS);
  const open = seen.filter(({ status }) => status === "open");
  const lapsed = seen.filter(
    ({ status, closedAt }) => status !== "open" && status !== "answered" && message.at - closedAt! < LATE_MS,
  );
  const [only] = open;
  if (only && open.length === 1 && lapsed.length === 0 && (only.kind === "ask" || only.kind === "route")) {
    // In a group the owner also talks to people, so only an unmistakable answer counts there.
    const fits = interpret(only, text) !== undefined && (chat.address || only.options);
    return fits || looksLikeAnswer(text) ? answer(only, text) : undefined;
  }
  const namesAnOption = open.some((question) => question.options && interpret(question, text) !== undefined);
  if (!(looksLikeAnswer(text) || namesAnOption) || !chat.address || !counts()) return undefined;
  if (open.length)
    return reply(`Nothing was answered. React to the question, reply to it, or add its code.${listOpen(open)}`);
  const last = seen.at(-1);
  // Unless an agent has spoken since, a bare yes after a closed question is a late or doubled answer.
  const spokenSince =
    last &&
    conversation.outbox.where("startedAt > ? AND kind IN ('message', 'notice') LIMIT 1", askedAt(conversation, last))
      .length > 0;
  return last && !spokenSince && message.at - last.closedAt! < LATE_MS ? reply(closedWords(last)) : undefined;
}

function askedAt({ outbox }: Conversation, question: Question): number {
  return outbox.get(question.entry!)?.startedAt ?? Number.POSITIVE_INFINITY;
}

function listOpen(questions: Question[]): string {
  const open = questions.filter(({ status }) => status === "open");
  return open.length ? ` Open: ${open.map(({ code }) => code).join(", ")}.` : "";
}

function closedWords({ code, status }: Question): string {
  return status === "answered"
    ? `${code} was already answered; the first answer stands.`
    : `${code} has ${status === "expired" ? "expired" : "been withdrawn"}, so that answer was not used.`;
}

function settle(
  conversation: Conversation,
  { message, chat, access }: Incoming,
  question: Question,
  text: string,
  reply: (words: string) => Disposition,
): Disposition | undefined {
  const { questions } = conversation;
  if (message.at + CLOCK_SLACK_MS < askedAt(conversation, question)) return undefined;
  const status =
    question.status === "open" && message.at > (question.deadline ?? message.at) ? "expired" : question.status;
  if (status !== "open") {
    // More words under a finished question are for its agent, like any other reply.
    if (question.kind === "ask" && status === "answered" && message.replyTo && !looksLikeAnswer(text)) return undefined;
    return reply(closedWords({ ...question, status }));
  }
  const answer = interpret(question, text);
  if (answer === undefined)
    return reply(
      `That does not answer ${question.code}. ${howToAnswer(question.kind, question.code, optionsOf(question))}`,
    );
  access.record({ tool: "answer", chat: chat.guid, rule: question.kind });
  if (question.kind === "draft") {
    try {
      const draft = openDraft(conversation, question.subject!);
      if (answer === "yes") approveDraft(conversation, draft, "phone");
      questions.close(question, "answered", answer);
      if (answer === "yes") return HANDLED;
      rejectDraft(conversation, draft);
      return reply("Rejected. Nothing was sent.");
    } catch (error) {
      return reply(`Not sent. ${problemOf(error).message}.`);
    }
  }
  questions.close(question, "answered", answer);
  if (question.kind === "route") routeByAnswer(conversation, question.subject!, answer, chat);
  return HANDLED;
}
