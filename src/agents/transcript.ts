import { tailOf } from "../file-tail";

const TAIL_BYTES = 1 << 19;

function promptIn(line: string): { text: string; at: number } | undefined {
  if (!line.includes('"type":"user"') || line.includes('"tool_result"')) return undefined;
  try {
    const { type, message, timestamp, isSidechain, isMeta } = JSON.parse(line);
    const blocks = typeof message.content === "string" ? [{ text: message.content }] : message.content;
    const text = blocks
      .map((block: { text?: string }) => block.text ?? "")
      .findLast((one: string) => one && !/^(<|\[Request interrupted)/.test(one));
    return type === "user" && !isSidechain && !isMeta && text ? { text, at: Date.parse(timestamp) } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The last prompt in a Claude Code transcript, for when no hook reported it. The format is internal, so nothing
 * depends on this, and only the file's end is read, so its size does not matter.
 */
export function lastPrompt(path: string): { task?: string; durationMs?: number } {
  try {
    const lines = tailOf(path, TAIL_BYTES).tail.toString().split("\n");
    const prompt = promptIn(lines.findLast(promptIn) ?? "");
    return { task: prompt?.text, durationMs: prompt && prompt.at <= Date.now() ? Date.now() - prompt.at : undefined };
  } catch {
    return {};
  }
}
