import { type Command, client, MANY } from "./command";

export const AGENT_COMMANDS: Record<string, Command> = {
  run: {
    usage: "-- COMMAND…",
    words: [1, MANY],
    summary: "Run a command, and text the owner how it ended",
    example: "imsgc run -- make test",
    options: { task: { value: "TEXT", help: "What to call it; the command line by default" }, ...client },
    load: async () => (await import("./run-and-notify")).runAndNotify,
  },
  hook: {
    usage: "claude|codex",
    words: [1, 2],
    summary: "The hook for a coding agent; it reads the event on stdin",
    example: "imsgc hook claude",
    options: client,
    load: async () => (await import("./hook")).hook,
  },
  work: {
    usage: "[-- AGENT ARGUMENTS…]",
    words: [0, MANY],
    summary: "Take tasks from the phone, and run them in this folder",
    example: "imsgc work --agent claude --name api",
    options: {
      agent: { value: "claude|codex", help: "Whichever is installed by default, claude first" },
      name: { value: "NAME", help: "Its name on the phone; this folder's by default" },
      timeout: { value: "MINUTES", help: "The longest that one task may run; 60 by default" },
      ...client,
    },
    load: async () => (await import("./work")).work,
  },
};
