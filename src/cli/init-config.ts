export const READING = ["own", "all", "none"] as const;
export type Reading = (typeof READING)[number];

const HEADING = "# imsgc's policy. A change applies to the next request; `imsgc policy show` prints all of it.";
const MODES = "# off | read | notify | interactive | full";
const list = (items: string[]): string => `[${items.map((item) => JSON.stringify(item)).join(", ")}]`;

function mailTable(folders: string[]): string {
  return `[mail]
folders = ${list(folders)}   # like "iCloud/INBOX"; \`imsgc mail folders --all\` names them
allow_bodies = false   # true lets agents read whole messages, and not only their headers
`;
}

export function blueBubblesTables(url: string): string {
  return `[backend]
read = "bluebubbles"
send = ["bluebubbles"]

[bluebubbles]
url = ${JSON.stringify(url)}   # its password is in bluebubbles.password, beside this file
`;
}

export function messagesConfig(handles: string[], reading: Reading, folders: string[], url?: string): string {
  const rules = `${HEADING}
mode = "${reading === "none" ? "notify" : "interactive"}"   ${MODES}

[owner]
handles = ${list(handles)}   # who gives commands and approves; "me" is the chat with them

[chats]
allow = ["me"]   # agents may read and write these; \`imsgc chats --all\` names the rest
${reading === "all" ? "" : "# "}read = ["*"]   # lets them read more than they may write to
# deny = ["Family*"]   # never these

[content]
# file_roots = ["~/Screenshots"]   # where attachments may come from

[schedule]
# quiet_hours = ["22:00-08:00"]   # notices wait until these are over
`;
  return [rules, folders.length && mailTable(folders), url && blueBubblesTables(url)].filter(Boolean).join("\n");
}

export function mailConfig(folders: string[]): string {
  return `${HEADING}
mode = "read"   ${MODES}

[chats]
allow = []   # no chat in Messages may be read

${mailTable(folders)}`;
}
