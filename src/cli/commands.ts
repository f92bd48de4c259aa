/** Every command. Each loads only the code that it needs. */

import { AGENT_COMMANDS } from "./agent-commands";
import { type Command, client, dates, json, MANY, paging } from "./command";
import { MAIL_COMMANDS } from "./mail-commands";
import { SETUP_COMMANDS } from "./setup-commands";

const letter = {
  to: { value: "CHAT", help: 'A name, number, email or GUID; "me" by default' },
  file: { value: "PATH", repeatable: true, help: "Attach a file from an allowed folder" },
} as const;

const reading = () => import("./reading");
const writing = () => import("./writing");
const control = () => import("./control");
const policy = () => import("./policy");
const serving = () => import("./serving");

export const COMMANDS: Record<string, Command> = {
  ...SETUP_COMMANDS,
  demo: {
    summary: "Try imsgc on a simulated Mac",
    example: "imsgc demo",
    options: { bluebubbles: { help: "Reach it only through a simulated BlueBubbles server" }, daemon: {} },
    load: async () => (await import("../demo/demo")).demo,
  },
  mcp: {
    summary: "Serve MCP on stdio, or over HTTP",
    example: "claude mcp add -s user imsgc -- imsgc mcp",
    options: {
      ...client,
      name: { value: "NAME", help: "The agent's name on the phone; its folder's by default" },
      channel: { help: "Push commands into Claude Code, and relay its prompts" },
      probe: {},
      http: { help: "Serve the config's HTTP clients at 127.0.0.1" },
      port: { value: "N", help: "With --http; PORT or 3000 by default" },
    },
    load: async () => (await serving()).mcp,
  },
  chats: {
    usage: "[QUERY]",
    words: [0, MANY],
    summary: "List chats, most recent first",
    example: "imsgc chats --unread",
    options: {
      unread: { help: "Only those with unread messages" },
      all: { help: "Name every chat, allowed or not (needs a terminal)" },
      ...paging,
      ...client,
      ...json,
    },
    load: async () => (await reading()).chats,
  },
  history: {
    usage: "[CHAT]",
    words: [0, MANY],
    summary: "Read a chat",
    example: 'imsgc history "Ship Room" --limit 20',
    options: { ...dates, around: { value: "GUID", help: "The context of one message" }, ...paging, ...client, ...json },
    load: async () => (await reading()).history,
  },
  search: {
    usage: "QUERY",
    words: [1, MANY],
    summary: "Search all history",
    example: "imsgc search invoice --from Maya --after 2026-12-01",
    options: {
      chat: { value: "CHAT", help: "Only in this chat" },
      from: { value: "PERSON", help: 'Only from this name, address or "me"' },
      ...dates,
      ...paging,
      ...client,
      ...json,
    },
    load: async () => (await reading()).search,
  },
  watch: {
    usage: "[CHAT]",
    words: [0, MANY],
    summary: "Print new messages as they come",
    example: "imsgc watch me --json",
    options: { name: { value: "NAME", help: "Also take commands, as an agent with this name" }, ...client, ...json },
    load: async () => (await reading()).watch,
  },
  ...MAIL_COMMANDS,
  send: {
    usage: "TEXT",
    words: [0, MANY],
    summary: "Send text or files; TEXT of - reads stdin",
    example: 'imsgc send --to "Ship Room" "Deployed to staging"',
    options: {
      ...letter,
      key: { value: "KEY", help: "Send once, however often this is repeated" },
      token: { value: "TOKEN", help: "Only report what became of that draft" },
      ...client,
      ...json,
    },
    load: async () => (await writing()).send,
  },
  react: {
    usage: "REACTION",
    words: [1, 1],
    summary: "React with love, like, dislike, laugh, emphasize or question",
    example: 'imsgc react like --to "Ship Room"',
    options: {
      to: letter.to,
      guid: { value: "GUID", help: "The message; the newest incoming one by default" },
      remove: { help: "Take the reaction back" },
      ...client,
      ...json,
    },
    load: async () => (await writing()).react,
  },
  ask: {
    usage: "QUESTION",
    words: [1, MANY],
    summary: "Ask the owner and print the answer; exits 1 for a no or no answer",
    example: 'imsgc ask "Deploy to production?" && ./deploy',
    options: {
      option: { value: "TEXT", repeatable: true, help: "A numbered choice" },
      to: letter.to,
      timeout: { value: "SECONDS", help: "How long the question stays open; 1800 by default" },
      ...client,
      ...json,
    },
    load: async () => (await writing()).ask,
  },
  notify: {
    summary: "Tell the owner how a job ended",
    example: 'imsgc notify --outcome done --task "nightly build"',
    options: {
      outcome: { value: "done|failed|input", help: "done by default" },
      task: { value: "TEXT", help: "A few words on the job" },
      detail: { value: "TEXT", help: "More, on a second line" },
      ...client,
      ...json,
    },
    load: async () => (await writing()).notify,
  },
  ...AGENT_COMMANDS,
  status: {
    summary: "Show the agents and what is waiting",
    example: "imsgc status",
    options: json,
    load: async () => (await control()).status,
  },
  pause: {
    summary: "Refuse everything until resumed",
    example: "imsgc pause",
    options: {},
    load: async () => (await control()).pause,
  },
  resume: { summary: "Lift a pause", example: "imsgc resume", options: {}, load: async () => (await control()).resume },
  drafts: {
    summary: "List messages that wait for approval",
    example: "imsgc drafts",
    options: json,
    load: async () => (await control()).drafts,
  },
  approve: {
    usage: "TOKEN",
    words: [1, 1],
    summary: "Show a draft, and send it if you agree",
    example: "imsgc approve 3f9c2a7be041",
    options: { yes: { help: "Do not ask" } },
    load: async () => (await control()).approve,
  },
  reject: {
    usage: "TOKEN",
    words: [1, 1],
    summary: "Discard a draft",
    example: "imsgc reject 3f9c2a7be041",
    options: {},
    load: async () => (await control()).reject,
  },
  "policy show": {
    summary: "Show the rules in this folder, and the layer behind each",
    example: "imsgc policy show",
    options: { ...client, ...json },
    load: async () => (await policy()).show,
  },
  "policy check": {
    usage: "[TEXT]",
    words: [0, MANY],
    summary: "Say whether this could be sent there now, without sending it",
    example: 'imsgc policy check --to "Ship Room" "Deployed"',
    options: { ...letter, ...client, ...json },
    load: async () => (await policy()).check,
  },
  seal: {
    summary: "Freeze the policy under a lock that root owns",
    example: "imsgc seal",
    options: {},
    load: async () => (await import("./seal")).seal,
  },
  unseal: {
    summary: "Remove the seal",
    example: "imsgc unseal",
    options: {},
    load: async () => (await import("./seal")).unseal,
  },
  audit: {
    summary: "Verify the audit and list its decisions",
    example: "imsgc audit --result refused --after 2027-01-04",
    options: {
      agent: { value: "NAME", help: "Only this agent's" },
      chat: { value: "TEXT", help: "Only chats whose GUID holds this number, email or id" },
      result: { value: "RESULT", help: "allowed, refused, sent, failed, held and so on" },
      ...dates,
      limit: { value: "N", help: "List the last N; 20 by default" },
      ...json,
    },
    load: async () => (await import("./audit")).audit,
  },
  daemon: {
    summary: "Run the daemon in the foreground",
    example: "imsgc daemon",
    options: {},
    load: async () => (await serving()).daemon,
  },
};
