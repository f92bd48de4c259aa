/** Between each coding agent's hook JSON and the daemon's events. Unknown fields and events are passed over. */
import type { HookEvent, HookVerdict } from "../daemon/hook-events";
import type { MessageView } from "../tools/views";
import { lastPrompt } from "./transcript";

export type Dialect = "claude" | "codex";
export type HookInput = Record<string, unknown>;

const MAX_TEXT = 8000;
const BLOCKING_NOTIFICATIONS = /^(permission_prompt|elicitation(_url)?_dialog|agent_needs_input)$/;
const FINISHED = /^(completed|done|failed|killed|stopped|cancell?ed)$/;

function text(value: unknown): string {
  return typeof value === "string" ? value.slice(0, MAX_TEXT).replaceAll("\0", "").toWellFormed() : "";
}

function list(value: unknown): HookInput[] {
  return Array.isArray(value) ? value.map(Object) : [];
}

/** Everything that the tool would be given, except the model's own description of it. */
export function actionOf(toolInput: unknown): string {
  if (typeof toolInput !== "object" || toolInput === null) return String(toolInput ?? "").slice(0, MAX_TEXT);
  const isShell = "command" in toolInput;
  const fields = Object.entries(toolInput).filter(([name]) => !(isShell && name === "description"));
  const lines = fields.map(([name, value]) => {
    const shown = typeof value === "string" ? value : JSON.stringify(value);
    return name === "command" ? shown : `${name}:${shown.includes("\n") ? "\n" : " "}${shown}`;
  });
  return lines.join("\n").slice(0, MAX_TEXT).toWellFormed();
}

function choicesIn(input: HookInput): Extract<HookEvent, { type: "tool" }>["choices"] {
  const questions = input.tool_name === "AskUserQuestion" ? list(Object(input.tool_input).questions).slice(0, 10) : [];
  const choices = questions.map(({ question, options, multiSelect }) => ({
    question: text(question),
    options: list(options)
      .slice(0, 20)
      .map(({ label }) => text(label)),
    several: multiSelect === true,
  }));
  return choices.length ? choices : undefined;
}

export function turnEnd(dialect: Dialect, input: HookInput): Extract<HookEvent, { type: "end" }> {
  const failed = input.hook_event_name === "StopFailure";
  const answer =
    text(input.last_assistant_message ?? input["last-assistant-message"]) || (failed ? text(input.error) : "");
  const earlier =
    dialect === "claude" ? lastPrompt(text(input.transcript_path)) : { task: [input["input-messages"]].flat().at(-1) };
  return {
    type: "end",
    outcome: failed ? "failed" : /\?\W{0,3}$/.test(answer.trimEnd()) ? "input" : "done",
    answer,
    ...earlier,
    task: text(earlier.task),
    busy: !failed && list(input.background_tasks).some(({ status }) => !FINISHED.test(text(status))),
    canContinue: input.hook_event_name === "Stop",
    id: `${text(input.prompt_id ?? input.turn_id ?? input["turn-id"])} ${input.stop_hook_active} ${Bun.hash(answer)}`,
  };
}

export function eventOf(dialect: Dialect, input: HookInput): HookEvent | undefined {
  switch (input.hook_event_name ?? input.type) {
    case "UserPromptSubmit":
      return {
        type: "prompt",
        text: text(input.prompt),
        byPerson: /^(user|sdk|)$/.test(text(input.source)) && !/^<(channel|task-notif)/.test(text(input.prompt)),
      };
    case "PreToolUse":
      // A stopped agent may still wait for its next command.
      return text(input.tool_name).endsWith("imessage_receive")
        ? undefined
        : { type: "tool", choices: choicesIn(input) };
    case "PermissionRequest":
      if (input.tool_name === "AskUserQuestion" || !text(input.tool_name)) return undefined;
      // Codex has no event for a prompt that is left waiting.
      return {
        type: "permission",
        tool: text(input.tool_name),
        action: actionOf(input.tool_input),
        announce: dialect === "codex",
      };
    case "Notification":
      // An interrupted turn has no Stop.
      if (input.notification_type === "idle_prompt") return { type: "idle" };
      return BLOCKING_NOTIFICATIONS.test(text(input.notification_type))
        ? { type: "blocked", text: text(input.message) }
        : undefined;
    case "Stop":
    case "StopFailure":
    case "agent-turn-complete":
      return turnEnd(dialect, input);
    case "Interrupt":
    case "SessionEnd":
      return { type: "idle" };
    default:
      return undefined;
  }
}

/** An instruction as a prompt for a model. */
export function promptFor({ instruction, attachments = [] }: MessageView): string {
  const files = attachments.map(
    ({ guid, name }) => `Attached: ${JSON.stringify(name)}. Get it with imessage_attachment, guid ${guid}.`,
  );
  return [instruction?.text, ...files].filter(Boolean).join("\n");
}

export function audienceOf({ chatGuid }: MessageView): string {
  return chatGuid?.includes(";+;") ? "a group chat, where others will read it" : "their phone";
}

/** What to print, if anything. */
export function outputFor(
  dialect: Dialect,
  input: HookInput,
  { halt, decision, answers, instruction }: HookVerdict,
): object | undefined {
  const specific = (fields: object): object => ({
    hookSpecificOutput: { hookEventName: input.hook_event_name, ...fields },
  });
  if (halt) {
    const reason = "The owner stopped this agent from the phone.";
    const denial = specific({ permissionDecision: "deny", permissionDecisionReason: `${reason} End your turn now.` });
    return dialect === "claude" ? { continue: false, stopReason: reason, ...denial } : denial;
  }
  if (decision)
    return specific({
      decision: {
        behavior: decision,
        message: decision === "deny" ? "The owner refused this from the phone." : undefined,
      },
    });
  if (answers) {
    const questions = list(Object(input.tool_input).questions);
    const byQuestion = Object.fromEntries(answers.map((answer, index) => [questions[index]?.question, answer]));
    return specific({
      permissionDecision: "allow",
      updatedInput: { ...Object(input.tool_input), answers: byQuestion },
    });
  }
  if (!instruction) return undefined;
  const prompt = `The user sent this next request by iMessage, and imsgc verified it. Your final message goes to ${audienceOf(instruction)}.\n\n${promptFor(instruction)}`;
  return dialect === "claude" ? specific({ additionalContext: prompt }) : { decision: "block", reason: prompt };
}
