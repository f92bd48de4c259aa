import type { Command } from "./command";

export const SETUP_COMMANDS: Record<string, Command> = {
  init: {
    summary: "Write a first config",
    example: "imsgc init --owner +12025550100",
    options: {
      owner: { value: "ADDRESS", repeatable: true, help: "Your phone's number or email" },
      yes: { help: "Ask nothing" },
    },
    load: async () => (await import("./init")).init,
  },
  "service stop": {
    summary: "End the daemon; the next call starts another",
    example: "imsgc service stop",
    options: {},
    load: async () => (await import("./serving")).stop,
  },
};
