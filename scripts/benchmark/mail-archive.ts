/** Generates a seeded mail store shaped like a real one, and knows what is in it. */
import type { MailStore } from "../../src/demo/mail-store";
import { DAY } from "../../src/time";
import { seeded } from "./history";

export const PLANTED = { subject: "Zugzwang résumé", body: "Tōkyō quokka", count: 12 };
const LETTERS = "eeeeeeetttttaaaaaooooiiiinnnnsssshhhrrrdddllcuumwfgypbvk";
const EXTRAS = ["café", "it’s", "2027", "$1,250.00", "https://example.com/a"];
const FOLDERS = ["iCloud/INBOX", "iCloud/Archive", "Gmail/[Gmail]/All Mail", "Gmail/[Gmail]/All Mail", "Work/Inbox"];

const CHECKED_RUNS = [0, 1, 2];

export interface Letter {
  id: number;
  second: number;
  folder: string;
  subject: string;
  inInbox: boolean;
  unread: boolean;
}

export interface Archive {
  /** A different query of each kind for each run. */
  queries: Record<string, (run: number) => string>;
  /** Newest first. */
  letters: Letter[];
  /** For some queries of each kind, every letter that matches, newest first. */
  matches: Record<"headers" | "body", Map<string, Letter[]>>;
  /** The text of the planted letters, by id. */
  bodies: Map<number, string>;
  folders: string[];
  textBytes: number;
}

function quotedPrintable(text: string): string {
  const escaped = text.replace(/[^\n -<>-~]+/g, (run) =>
    Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "=$&"),
  );
  return escaped.replace(/.{70}(?:=..)?(?<!=|=.)/g, "$&=\n");
}

/** A third is plain, a third HTML, and a third both; all are quoted-printable. */
function mime(subject: string, paragraphs: string[], kind: number): string {
  const part = (type: string, content: string): string =>
    `Content-Type: text/${type}; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n${quotedPrintable(content)}\n`;
  const rows = paragraphs.map(
    (one) => `<tr><td class="copy" style="padding:8px;color:#222222"><p>${one}</p></td></tr>`,
  );
  const html = part(
    "html",
    `<html><style>.copy{font-size:14px}</style><body><table>${rows.join("\n")}</table></body></html>`,
  );
  const plain = part("plain", paragraphs.join("\n\n"));
  const both = `Content-Type: multipart/alternative; boundary=b\n\n--b\n${plain}--b\n${html}--b--\n`;
  const received = "Received: from mx.example.com by mail.example.com with ESMTPS; Mon, 4 Jan 2027 09:00:00 +0000\n";
  return `${received.repeat(6)}From: sender@example.com\nSubject: ${subject}\nMime-Version: 1.0\n${[plain, html, both][kind]}`;
}

/** `paragraphs` is the most that a letter has; most have few. */
export function generateMail(store: MailStore, size: number, paragraphs: number, seed: number): Archive {
  const random = seeded(seed);
  const pick = <T>(list: ArrayLike<T>): T => list[Math.floor(random() * list.length)]!;
  const skewed = (count: number): number => Math.floor(count ** random()) - 1;
  const words = Array.from({ length: 30_000 }, (_, rank) =>
    Array.from({ length: 2 + Math.floor(Math.log10(rank + 1) + random() * 3) }, () => pick(LETTERS)).join(""),
  );
  const phrase = (length: number): string =>
    Array.from({ length }, () => (random() < 0.005 ? pick(EXTRAS) : words[skewed(words.length)])).join(" ");
  const people = Array.from({ length: 10_000 }, (_, n) => `${phrase(2)} <person${n}@example.com>`);
  const planted = new Set(Array.from({ length: PLANTED.count }, (_, n) => Math.floor((n * size) / PLANTED.count)));
  const queries = {
    "a common word": (run: number) => words[20 + (run % 80)]!,
    "a rare word": (run: number) => words.at(-1 - run)!,
    "two rare words": (run: number) => `${words.at(-1 - run)} ${words.at(-1001 - run)}`,
  };
  const checked = Object.values(queries).flatMap((query) => CHECKED_RUNS.map(query));
  const unmatched = (): Map<string, Letter[]> => new Map(checked.map((query) => [query, []]));
  const archive: Archive = {
    queries,
    letters: [],
    matches: { headers: unmatched(), body: unmatched() },
    bodies: new Map(),
    folders: [...new Set([...FOLDERS, "Gmail/INBOX"])],
    textBytes: 0,
  };
  const record = (letter: Letter, text: string, matches: Map<string, Letter[]>): void => {
    const plain = text.toLowerCase().replace(/[éō]/g, (accented) => (accented === "é" ? "e" : "o"));
    for (const [query, found] of matches)
      if (query.split(" ").every((word) => plain.includes(word))) found.push(letter);
  };
  const start = Date.now() - 3651 * DAY;
  store.db.transaction(() => {
    for (let n = 0; n < size; n++) {
      const folder = pick(FOLDERS);
      const subject = planted.has(n) ? `${PLANTED.subject} ${n}` : phrase(3 + Math.floor(random() * 6));
      const texts = Array.from({ length: 1 + skewed(paragraphs + 1) }, () => phrase(20 + Math.floor(random() * 55)));
      if (planted.has(n)) texts.push(`See the ${PLANTED.body}.`);
      const from = people[skewed(people.length)]!;
      const to = ["owner@example.com", ...(random() < 0.5 ? [`person${skewed(people.length)}@example.com`] : [])];
      const at = start + ((n + random() * 20) / (size + 20)) * 3650 * DAY;
      const labels = folder.startsWith("Gmail") && random() < 0.7 ? ["Gmail/INBOX"] : [];
      const unread = random() < 0.01;
      const id = store.deliver(folder, {
        subject,
        from,
        to,
        raw: mime(subject, texts, n % 3),
        at,
        labels,
        read: !unread,
      });
      const letter = { id, second: Math.floor(at / 1000), folder, subject, inInbox: labels.length > 0, unread };
      const body = texts.join("\n\n");
      archive.letters.push(letter);
      record(letter, `${subject} ${from} ${to.join(" ")}`, archive.matches.headers);
      record(letter, body, archive.matches.body);
      if (planted.has(n)) archive.bodies.set(id, body);
      archive.textBytes += Buffer.byteLength(body);
    }
  })();
  for (const letters of [archive.letters, ...archive.matches.headers.values(), ...archive.matches.body.values()]) {
    letters.sort((a, b) => b.second - a.second || b.id - a.id);
  }
  return archive;
}
