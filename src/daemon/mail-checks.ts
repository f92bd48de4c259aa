import type { Check } from "../checks";
import { responsibleProgram } from "../macos/service-paths";
import { mailFolders } from "../policy/access-fields";
import { valuesOf } from "../policy/policy";
import { permittedFolders } from "../tools/mail-scope";
import type { Services } from "../tools/tool";
import { plural } from "../units";

/** Looks at Mail's files and at the names of its folders. It reads no message, and never starts Mail. */
export async function mailChecks({ conversation, mail }: Services): Promise<Check[]> {
  const access = conversation.guard.access();
  const refusal = access.objection({ capability: "mail" });
  if (refusal) {
    const off = refusal.rule === mailFolders.key;
    const fix = off ? "To turn it on, set `folders` under [mail]; `imsgc mail folders --all` names them." : undefined;
    return [
      { id: "mail", status: "skip", detail: off ? "No mail folder is allowed" : "The policy turns mail off", fix },
    ];
  }
  const store = await mail();
  const state = store.probe();
  if (state !== "readable") return [{ id: "mail", ...TROUBLE[state]() }];

  access.record({ tool: "doctor" }, undefined, { sync: true });
  const source = await store.open();
  const { all } = source.folders;
  const allowed = permittedFolders(access, source);
  const entries = new Map(
    valuesOf(access.rules.policy, mailFolders, {})
      .flat()
      .map((entry) => [entry.text, entry]),
  );
  const unmatched = [...entries.values()].filter((entry) =>
    all.every(({ names }) => mailFolders.check([entry], { now: 0, capability: "mail", mail: { folder: names } })),
  );
  const scope: Check = unmatched.length
    ? {
        id: "mail_folders",
        status: "warn",
        detail: `No folder matches ${unmatched.length} of the entries in mail.folders`,
        fix: "Compare them with `imsgc mail folders --all`.",
      }
    : { id: "mail_folders", status: "ok", detail: `${allowed.length} of ${plural(all.length, "folder")} allowed` };
  return [{ id: "mail", status: "ok", detail: "Mail's files can be read" }, scope];
}

const SLOW = "so imsgc asks Mail itself, which is slow and cannot search bodies";

const TROUBLE = {
  absent: () => ({ status: "fail", detail: "Apple Mail has no mail here", fix: "Open Mail and add an account." }),
  denied: () => ({
    status: "warn",
    detail: `macOS refuses access to Mail's files, ${SLOW}`,
    fix: `Turn on ${responsibleProgram()} in System Settings > Privacy & Security > Full Disk Access, restart it, and run \`imsgc service stop\`.`,
  }),
  busy: () => ({ status: "warn", detail: "Mail has locked its index", fix: "Try again in a moment." }),
  unreadable: () => ({
    status: "warn",
    detail: `Mail's index is damaged or has a layout that imsgc does not know, ${SLOW}`,
    fix: "Open Mail so that it can repair the index. If this lasts, report it with your version of macOS.",
  }),
} satisfies Record<string, () => Omit<Check, "id">>;
