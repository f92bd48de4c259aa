import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { mailFaultsFile, mailScriptLog } from "../src/demo/mail-app";
import { MailStore } from "../src/demo/mail-store";
import { TestMac } from "./support";

export const ALL_MAIL = "Gmail/[Gmail]/All Mail";
export const MARCH = Date.UTC(2026, 2, 10, 12);
export const OPEN_MAIL = 'mail = { folders = ["*"], allow_bodies = true }';
export const MAIL_TOOLS = ["list_folders", "search_mail", "get_message_metadata", "get_message_bodies"];

/** Written as a client would write it, without imsgc's code. */
export const locatorOf = (...parts) =>
  `icloud-mail-v1.${parts.length === 2 ? "folder" : "message"}.${Buffer.from(JSON.stringify(parts)).toString("base64url")}`;

export const subjectsOf = (result) => result.messages.map(({ subject }) => subject);

export class MailMac extends TestMac {
  mail = new MailStore(this.paths.home);

  /** Of a folder, or of a message claimed to be in it. */
  locator(folder, id) {
    const [account, ...path] = folder.split("/");
    const accountId = account === "On My Mac" ? "local" : this.mail.account(account);
    return locatorOf(accountId, path, ...(id === undefined ? [] : [String(id)]));
  }

  /** Returns the new message's locator. */
  deliver(folder, delivery) {
    return this.locator(folder, this.mail.deliver(folder, delivery));
  }

  breakMail(faults) {
    writeFileSync(mailFaultsFile(this.paths), JSON.stringify(faults));
  }

  scripts() {
    const log = mailScriptLog(this.paths);
    return existsSync(log) ? readFileSync(log, "utf8").trim().split("\n").map(JSON.parse) : [];
  }

  async [Symbol.asyncDispose]() {
    this.mail.db.close();
    await super[Symbol.asyncDispose]();
  }
}
