/** The agents that imsgc can add itself to, and what it adds. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

export interface AgentApp {
  id: string;
  name: string;
  /** Exists once the app has been run. */
  folder: string;
  servers: { file: string; table: string; extras?: object };
  hooks?: { file: string; events: string[]; handler(imsgc: string): object };
  /** What the person must do before a change takes effect. */
  afterwards: string;
}

const SHARED_EVENTS = ["UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop", "SessionEnd"];

export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

export function agentsIn(home: string): AgentApp[] {
  const { CLAUDE_CONFIG_DIR, CODEX_HOME } = process.env;
  const claude = CLAUDE_CONFIG_DIR || join(home, ".claude");
  const codex = CODEX_HOME || join(home, ".codex");
  const plain = (id: string, name: string, file: string): AgentApp => ({
    id,
    name,
    folder: dirname(join(home, file)),
    servers: { file: join(home, file), table: "mcpServers" },
    afterwards: `Restart ${name}.`,
  });
  const apps: AgentApp[] = [
    {
      id: "claude-code",
      name: "Claude Code",
      folder: claude,
      servers: {
        file: join(CLAUDE_CONFIG_DIR || home, ".claude.json"),
        table: "mcpServers",
        extras: { type: "stdio" },
      },
      hooks: {
        file: join(claude, "settings.json"),
        events: [...SHARED_EVENTS, "Notification", "StopFailure"],
        handler: (imsgc) => ({ type: "command", command: imsgc, args: ["hook", "claude"] }),
      },
      afterwards: "Restart Claude Code.",
    },
    {
      id: "codex",
      name: "Codex",
      folder: codex,
      // The default differs between releases, and can be shorter than a wait for an answer.
      servers: { file: join(codex, "config.toml"), table: "mcp_servers", extras: { tool_timeout_sec: 3660 } },
      hooks: {
        file: join(codex, "hooks.json"),
        events: SHARED_EVENTS,
        handler: (imsgc) => ({ type: "command", command: `${shellWord(imsgc)} hook codex` }),
      },
      afterwards: "Restart Codex, and trust the new hooks under /hooks: it skips them until then.",
    },
    plain("claude-desktop", "Claude Desktop", "Library/Application Support/Claude/claude_desktop_config.json"),
    plain("cursor", "Cursor", ".cursor/mcp.json"),
    plain("gemini", "Gemini CLI", ".gemini/settings.json"),
  ];
  return apps.filter(({ folder, servers }) => existsSync(folder) || existsSync(servers.file));
}

/** The path of this imsgc that an upgrade leaves in place: Homebrew's link, npm's launcher, or the binary. */
export function lastingPath(): string {
  const candidates = [
    process.execPath.replace(/\/Cellar\/imsgc\/[^/]+\/bin\/imsgc$/, "/bin/imsgc"),
    process.execPath.replace(/\/Cellar\/imsgc\/[^/]+\//, "/opt/imsgc/"),
    process.execPath.replace(/(?<=\/node_modules\/imsgc)\/dist\/imsgc$/, "/bin/imsgc"),
  ];
  return candidates.find((path) => path !== process.execPath && existsSync(path)) ?? process.execPath;
}
