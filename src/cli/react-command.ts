import { type Command, client, json } from "./command";

export const REACT_COMMAND: Command = {
  usage: "REACTION",
  words: [1, 1],
  summary: "React with love, like, dislike, laugh, emphasize or question",
  example: 'imsgc react like --to "Ship Room"',
  options: {
    to: { value: "CHAT", help: 'A name, number, email or GUID; "me" by default' },
    guid: { value: "GUID", help: "The message; the newest incoming one by default" },
    remove: { help: "Take the reaction back" },
    ...client,
    ...json,
  },
  load: async () => (await import("./react")).react,
};
