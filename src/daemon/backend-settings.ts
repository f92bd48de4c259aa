import { ImsgcError } from "../errors";
import type { BackendSettings } from "../messages/backend";
import { abbreviateHome, type Paths } from "../paths";
import type { Rules } from "../policy/layers";
import { readTrustedText, stampOf } from "../policy/trusted-file";

export function backendSettings({ fault, settings: { raw } }: Rules, paths: Paths): BackendSettings | undefined {
  if (fault) return undefined;
  const url = raw["bluebubbles.url"];
  return {
    read: raw["backend.read"],
    send: raw["backend.send"],
    server: url === undefined ? undefined : { url: new URL(url).origin, password: () => readPassword(paths) },
  };
}

function readPassword(paths: Paths): string {
  const path = paths.password;
  const name = abbreviateHome(path, paths.home);
  const password = stampOf(path) && readTrustedText(path, name).trim();
  if (password && !/\p{Cc}/u.test(password)) return password;
  throw new ImsgcError("bluebubbles_password", `${name} is missing, empty or more than one line`, {
    fix: "Put the password from the BlueBubbles server's settings in it, and nothing else.",
  });
}
