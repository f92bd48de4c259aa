import { parsePhoneNumberFromString } from "libphonenumber-js/min";
import type { Paths } from "../paths";
import { SECOND } from "../time";
import { addressBook } from "./address-book";
import { type Dictionary, ScriptError } from "./applescript";
import { changeDesktop, readDesktop, type WindowFault } from "./desktop";
import { TAPBACKS } from "./messages-app";
import type { Sending } from "./sending";

const MESSAGES = "com.apple.MobileSMS";

/** The Messages window as System Events shows it. Keys go to whatever is in front, as they do on a Mac. */
export function systemEvents(
  paths: Paths,
  sending: Sending,
): { dictionary: Dictionary; openLocation(link: string): void; delay(seconds: number): Promise<void> } {
  const { app } = sending;
  const desktop = () => readDesktop(paths);
  const faulty = (fault: WindowFault): boolean => desktop().windowFault === fault;
  const first = (sql: string, value = ""): string | undefined => app.db.query(sql).values(value)[0]?.[0] as string;
  const draft = (): string | undefined => desktop().drafts[desktop().chat ?? ""] || undefined;
  const anotherChat = () => ({ chat: first("SELECT guid FROM chat WHERE guid <> ?", desktop().chat) });
  let picker: { choice?: string } | undefined;

  function openLocation(link: string): void {
    const { searchParams } = new URL(link);
    const identifier = searchParams.get("address") ?? searchParams.get("groupid") ?? "";
    const found = first("SELECT guid FROM chat WHERE chat_identifier = ?", identifier);
    const chat = faulty("stays on the last chat") ? desktop().chat : faulty("opens a draft") ? undefined : found;
    changeDesktop(paths, { front: MESSAGES, opening: { chat, leftMs: desktop().opensInMs ?? 0 } });
    if (faulty("message arrives")) app.write(found!, "One more thing", { from: identifier });
  }

  async function delay(seconds: number): Promise<void> {
    const { opening, realDelays } = desktop();
    if (realDelays) await Bun.sleep(seconds * SECOND);
    if (!opening) return;
    const leftMs = opening.leftMs - seconds * SECOND;
    changeDesktop(paths, leftMs > 0 ? { opening: { ...opening, leftMs } } : { chat: opening.chat, opening: undefined });
  }

  function title(): string {
    if (faulty("accessibility denied")) throw new ScriptError("osascript is not allowed assistive access.", -1719);
    const { chat } = desktop();
    if (!chat) return "New Message";
    const { identifier } = app.findChat(chat)!;
    return (
      first("SELECT display_name FROM chat WHERE guid = ?", chat) ??
      addressBook(paths).get(identifier)?.[0]?.name ??
      parsePhoneNumberFromString(identifier)?.formatInternational() ??
      identifier
    );
  }

  function focusedElement(): string {
    if (faulty("chat changes before typing")) changeDesktop(paths, anotherChat());
    return faulty("focus in search") ? "searchField" : "messageBodyField";
  }

  function setDraft(text: string): void {
    if (text && faulty("chat changes while typing")) changeDesktop(paths, anotherChat());
    if (text && faulty("app changes while typing")) changeDesktop(paths, { front: "com.apple.Safari" });
    const { drafts, chat = "" } = desktop();
    changeDesktop(paths, { drafts: { ...drafts, [chat]: text } });
  }

  function react(chat: string, name: string): void {
    const inChat =
      "FROM message JOIN chat_message_join ON message_id = message.ROWID JOIN chat ON chat_id = chat.ROWID";
    const newest = "ORDER BY message.ROWID DESC";
    const target = first(
      `SELECT message.guid ${inChat} WHERE chat.guid = ? AND NOT is_from_me AND NOT associated_message_type ${newest}`,
      chat,
    );
    const own = `SELECT associated_message_type FROM message WHERE is_from_me AND associated_message_guid = ? ${newest}`;
    const repeated = Number(first(own, `p:0/${target}`)) === 2000 + TAPBACKS.indexOf(name);
    sending.send({ chat, route: "window", target, reaction: repeated ? `-${name}` : name });
  }

  function type(digit: string): void {
    if (picker) picker.choice = TAPBACKS[Number(digit) - 1];
    else setDraft((draft() ?? "") + digit);
  }

  function pressReturn(): void {
    const [{ chat, front }, text] = [desktop(), draft()];
    if (!chat || front !== MESSAGES) return;
    if (picker?.choice) return react(chat, picker.choice);
    if (text) sending.send({ chat, route: "window", text });
    setDraft("");
  }

  const same = (value: string): string => value;
  const dictionary: Dictionary = {
    terms: [
      [/^UI elements enabled$/, () => !faulty("accessibility denied")],
      [/^first process whose frontmost is true$/, () => desktop().front],
      [/^first process whose bundle identifier is (\S+)$/, same],
      [/^bundle identifier of (.+)$/, same],
      [/^frontmost of (\w+)$/, (process) => process === desktop().front],
      [/^name of window 1 of (\w+)$/, title],
      [/^value of attribute "AXFocusedUIElement" of (\w+)$/, focusedElement],
      [/^value of attribute "AXIdentifier" of (\w+)$/, same],
      [/^value of (\w+)$/, draft],
    ],
    commands: [
      [/^set value of (\w+) to (\S+)$/, (_field, text) => setDraft(text)],
      [/^set frontmost of (.+) to true$/, (front) => changeDesktop(paths, { front })],
      [/^keystroke "t" using command down$/, () => (picker = faulty("no picker") ? undefined : {})],
      [/^keystroke (\w+)$/, type],
      [/^key code 36$/, pressReturn],
    ],
  };
  return { dictionary, openLocation, delay };
}
