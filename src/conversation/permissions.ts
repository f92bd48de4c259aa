/** An agent's own permission prompts and multiple-choice questions, put to the phone. */
import { isAtKeyboard } from "../macos/keyboard";
import type { System } from "../macos/system";
import { MINUTE, SECOND } from "../time";
import { type Agent, originOf } from "./agents";
import { lengthLimit, oneLine } from "./compose";
import type { Conversation } from "./conversation";
import type { Access } from "./guard";
import type { Call } from "./post";
import type { Question } from "./questions";
import { ownersChat } from "./resolve";
import { withoutSecrets } from "./secrets";
import { notifyOwner } from "./turns";

/** Within the ten minutes after which an agent gives up on a hook. */
const WAIT_MS = 9 * MINUTE;
const KEYBOARD_CHECK_MS = 2 * SECOND;
/** About two screens of a phone: more would be approved unread. */
const LONGEST_PROMPT = 1500;

export interface Asker {
  conversation: Conversation;
  system: System;
  agent: Agent;
  call: Call;
}

export interface Choice {
  question: string;
  options: string[];
  several: boolean;
}

/** Nobody is made to wait for the phone while they sit at the Mac. `imsgc work` has no prompt of its own to fall back on. */
async function someoneIsHere({ agent, system }: Asker): Promise<boolean> {
  return !agent.worker && isAtKeyboard(system);
}

function accessFor({ conversation, agent }: Asker): Access | undefined {
  const access = conversation.guard.access(originOf(agent));
  if (agent.stopped || access.objection({ capability: "ask", remotePermission: true })) return undefined;
  return access.objection({ capability: "ask", remotePermission: true, chat: ownersChat(access.scope) })
    ? undefined
    : access;
}

/** Characters that a phone would not draw are spelled out. */
function visible(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\u2028\u2029]/gu,
    (character) => `\\u{${character.codePointAt(0)!.toString(16)}}`,
  );
}

/** Masking must hide no more than a value: never a space or a shell operator. */
function skeleton(text: string): string {
  return text.replace(/[^\s;&|`$()<>]/g, "");
}

/** Undefined leaves it to the agent's own prompt. `action` is the exact command or edit. */
export async function askPermission(asker: Asker, tool: string, action: string): Promise<"allow" | "deny" | undefined> {
  const { conversation, agent, call } = asker;
  const { questions, guard } = conversation;
  let question = questions.about(call.id);
  if (!question) {
    const access = accessFor(asker);
    if (!access || (await someoneIsHere(asker))) return undefined;
    const chat = ownersChat(access.scope);
    const exact = visible(action.slice(0, 2 * LONGEST_PROMPT));
    const shown = withoutSecrets(access, chat, exact);
    const text = `🔐 ${agent.name} asks to use ${oneLine(tool, 80)}:\n${shown.replace(/^/gm, "> ")}`;
    if (
      action.length > LONGEST_PROMPT ||
      [...text].length > lengthLimit(access, chat) ||
      skeleton(shown) !== skeleton(exact)
    ) {
      await notifyOwner(
        conversation,
        originOf(agent),
        {
          outcome: "input",
          task: `${oneLine(tool, 40)} needs permission on the Mac`,
          detail: "It cannot be shown whole here.",
        },
        call,
      );
      return undefined;
    }
    access.record({ tool: "permission", length: action.length, digest: conversation.state.digest(action) });
    question = questions.prompt({
      kind: "permission",
      text,
      gist: `use ${oneLine(tool, 40)}`,
      subject: call.id,
      origin: originOf(agent),
      deadline: guard.now() + WAIT_MS,
    });
  }
  const answer = question && (await awaitAnswer(asker, question));
  return answer === undefined ? undefined : answer === "yes" ? "allow" : "deny";
}

/** The chosen labels for each question, or undefined to leave them all to the agent's own dialog. */
export async function askChoices(asker: Asker, choices: Choice[]): Promise<string[] | undefined> {
  const { conversation, agent, call } = asker;
  const deadline = conversation.guard.now() + WAIT_MS;
  const answers: string[] = [];
  for (const { question, options, several } of choices) {
    const access = accessFor(asker);
    if (!access || (await someoneIsHere(asker))) return undefined;
    const chat = ownersChat(access.scope);
    const clean = (text: string): string => withoutSecrets(access, chat, text);
    const listed = options.map((option, index) => `${index + 1}. ${clean(option)}`);
    // Asked as free text, since the agent's own dialog also takes an answer that is none of the options.
    const text = [
      clean(question),
      ...listed,
      several ? "Reply with numbers, like 1, 3." : "Reply with a number or your own words.",
    ].join("\n");
    const asked = await conversation.questions.ask(
      { origin: originOf(agent), chat, question: text, deadlineMs: deadline - conversation.guard.now() },
      call,
    );
    const answer = await awaitAnswer(asker, asked);
    if (answer === undefined) return undefined;
    const picked = /^[\d\s,.&+]+$/.test(answer)
      ? answer.match(/\d+/g)?.map((number) => options[Number(number) - 1])
      : undefined;
    answers.push(picked?.every(Boolean) && (several || picked.length === 1) ? picked.join(", ") : answer);
  }
  return answers;
}

/** Gives up, and withdraws the question, when it cannot be texted now, someone sits down, or the agent stops waiting. */
async function awaitAnswer(asker: Asker, { code, entry }: Question): Promise<string | undefined> {
  const { questions, outbox, bell } = asker.conversation;
  const isOver = (): true | undefined =>
    questions.get(code)!.status !== "open" || outbox.get(entry!).status === "held" || !accessFor(asker) || undefined;
  try {
    while (!(await bell.until(isOver, KEYBOARD_CHECK_MS, asker.call.signal)) && !(await someoneIsHere(asker)));
  } finally {
    questions.close(questions.get(code)!, "cancelled");
  }
  questions.markCollected(code, asker.call.id);
  return accessFor(asker) && (questions.get(code)!.answer ?? undefined);
}
