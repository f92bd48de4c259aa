import { type Command, client, dates, json, MANY, paging } from "./command";

const mail = () => import("./mail");

export const MAIL_COMMANDS: Record<string, Command> = {
  "mail folders": {
    summary: "List the mail folders that may be read",
    example: "imsgc mail folders --all",
    options: { all: { help: "Name every folder, allowed or not (needs a terminal)" }, ...paging, ...client, ...json },
    load: async () => (await mail()).folders,
  },
  "mail search": {
    usage: "[QUERY]",
    words: [0, MANY],
    summary: "Search mail, newest first; with no query, list it",
    example: "imsgc mail search invoice --folder iCloud/INBOX --after 2026-12-01",
    options: {
      folder: { value: "FOLDER", help: "A name or locator; all allowed folders by default" },
      field: { value: "FIELD", help: "subject, sender, recipient or body; all but the body by default" },
      unread: { help: "Only unread mail" },
      flagged: { help: "Only flagged mail" },
      thread: { value: "ID", help: "Only this thread" },
      ...dates,
      ...paging,
      ...client,
      ...json,
    },
    load: async () => (await mail()).search,
  },
  "mail show": {
    usage: "LOCATOR...",
    words: [1, MANY],
    summary: "Show mail messages, with their text where it may be read",
    example: 'imsgc mail show "$(imsgc mail search invoice --json | jq -r .messages[0].locator)"',
    options: {
      headers: { help: "Leave out the text" },
      max: { value: "N", help: "At most this many characters of each text; 50000 by default" },
      ...client,
      ...json,
    },
    load: async () => (await mail()).show,
  },
  import: {
    usage: "FILE",
    words: [1, 1],
    summary: "Take over an icloud-mcp policy.json, or a BlueBubbles bridge's .env",
    example: "imsgc import ~/.config/icloud-mcp/policy.json",
    options: { yes: { help: "Do not ask" } },
    load: async () => (await import("./import")).importFile,
  },
};
