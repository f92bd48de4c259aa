import type { System } from "../macos/system";
import { Mail } from "../mail/mail";
import { ForeignDatabase } from "../messages/foreign-database";
import type { Paths } from "../paths";
import { maskMailCodes } from "../tools/mail-codes";
import { ThreadedReader } from "./mail-reader";

export function wireMail(paths: Paths, system: System, bodyBudgetBytes?: number): Mail {
  // A copy of Mail's index would put subjects and previews on disk, and there is another route.
  const withoutCopies: System = {
    ...system,
    copyFile() {
      throw Object.assign(new Error("Mail's databases are never copied"), { code: "EPERM" });
    },
  };
  return new Mail({
    home: paths.home,
    system,
    openDatabase: (path) => new ForeignDatabase(path, paths.snapshots, withoutCopies),
    files: new ThreadedReader(),
    maskCodes: maskMailCodes,
    bodyBudgetBytes,
  });
}
