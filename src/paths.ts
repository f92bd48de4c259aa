import { homedir } from "node:os";
import { join } from "node:path";

export const FOLDER_NAME = ".imessage-connector";

export type Paths = ReturnType<typeof pathsIn>;

export function pathsIn(home: string = homedir()) {
  const folder = join(home, FOLDER_NAME);
  const messages = join(home, "Library/Messages");
  return {
    home,
    folder,
    config: join(folder, "config.toml"),
    sealed: join(folder, "policy.sealed.toml"),
    password: join(folder, "bluebubbles.password"),
    pause: join(folder, "PAUSE"),
    audit: join(folder, "audit.jsonl"),
    auditArchive: join(folder, "audit"),
    state: join(folder, "state.db"),
    socket: join(folder, "daemon.sock"),
    daemonLock: join(folder, "daemon.lock"),
    hookLog: join(folder, "hooks.log"),
    snapshots: join(folder, "snapshots"),
    /** Its presence marks the home folder of a simulated Mac. */
    simulation: join(home, "simulated-mac.json"),
    chatDb: join(messages, "chat.db"),
    attachments: join(messages, "Attachments"),
    staging: join(messages, "Attachments/imsgc"),
    addressBook: join(home, "Library/Application Support/AddressBook"),
  };
}

export function expandHome(path: string, home: string): string {
  return path === "~" || path.startsWith("~/") ? home + path.slice(1) : path;
}

export function abbreviateHome(path: string, home: string): string {
  return isWithin(path, home) ? `~${path.slice(home.length)}` : path;
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}
