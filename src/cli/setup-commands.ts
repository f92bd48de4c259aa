import { type Command, json } from "./command";

const service = () => import("./service");

export const SETUP_COMMANDS: Record<string, Command> = {
  init: {
    summary: "Set up the service, permissions, config and agents; safe to run again",
    example: "imsgc init --yes --owner +12025550100",
    options: {
      owner: { value: "ADDRESS", repeatable: true, help: "Your phone's number or email, in place of texting a code" },
      read: { value: "own|all|none", help: "The chats that agents may read; your own by default" },
      yes: { help: "Ask nothing, and list what is left to do" },
      bluebubbles: { help: "Read and send through a BlueBubbles server" },
      url: { value: "URL", help: "That server's address; with --yes, its password is read from stdin" },
      "mail-only": { help: "Set up for reading Mail, and no Messages" },
      folder: { value: "NAME", repeatable: true, help: "A Mail folder that agents may search, like iCloud/INBOX" },
      undo: { help: "Take imsgc out of the agents and remove the service; your config stays" },
    },
    load: async () => (await import("./init")).init,
  },
  doctor: {
    summary: "Check the whole set-up without sending anything; exits 1 on a failure",
    example: "imsgc doctor --json",
    options: json,
    load: async () => (await import("./doctor")).doctor,
  },
  "service install": {
    summary: "Run the daemon under launchd, with permissions of its own",
    example: "imsgc service install",
    options: {},
    load: async () => (await service()).install,
  },
  "service restart": {
    summary: "Restart the service as this version of imsgc; run it after an upgrade",
    example: "imsgc service restart",
    options: {},
    load: async () => (await service()).restart,
  },
  "service start": {
    summary: "Start a stopped service, as the next call would",
    example: "imsgc service start",
    options: {},
    load: async () => (await service()).start,
  },
  "service stop": {
    summary: "End the daemon; the next call starts another",
    example: "imsgc service stop",
    options: {},
    load: async () => (await import("./serving")).stop,
  },
  "service uninstall": {
    summary: "Remove the service, and keep your config and audit",
    example: "imsgc service uninstall",
    options: {},
    load: async () => (await service()).uninstall,
  },
  completions: {
    usage: "bash|zsh|fish",
    words: [1, 1],
    summary: "Print a shell's completion script",
    example: "imsgc completions fish > ~/.config/fish/completions/imsgc.fish",
    options: {},
    load: async () => (await import("./completions")).completions,
  },
};
