/** Generates a seeded mail store shaped like a real one, and knows what is in it. */
import type { MailStore } from "../../src/demo/mail-store";
import { DAY } from "../../src/time";
import { seeded } from "./history";

export const PLANTED = { subject: "Zugzwang résumé", body: "Tōkyō quokka", count: 12 };
const LETTERS = "eeeeeeetttttaaaaaooooiiiinnnnsssshhhrrrdddllcuumwfgypbvk";
const EXTRAS = ["café", "it’s", "2027", "$1,250.00", "https://example.com/a"];
const FOLDERS = ["iCloud/INBOX", "iCloud/Archive", "Gmail/[Gmail]/All Mail", "Gmail/[Gmail]/All Mail", "Work/Inbox"];

export interface Archive {
  /** Most frequent first. */
  words: string[];
  files: string[];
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

export function generateMail(store: MailStore, size: number, seed: number): Archive {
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
  const archive: Archive = { words, files: [], textBytes: 0 };
  const start = Date.now() - 3650 * DAY;
  store.db.transaction(() => {
    for (let n = 0; n < size; n++) {
      const folder = pick(FOLDERS);
      const subject = planted.has(n) ? `${PLANTED.subject} ${n}` : phrase(3 + Math.floor(random() * 6));
      const paragraphs = Array.from({ length: 1 + skewed(15) }, () => phrase(20 + Math.floor(random() * 55)));
      if (planted.has(n)) paragraphs.push(`See the ${PLANTED.body}.`);
      const id = store.deliver(folder, {
        subject,
        from: people[skewed(people.length)],
        to: ["owner@example.com", ...(random() < 0.5 ? [people[skewed(people.length)]!] : [])],
        raw: mime(subject, paragraphs, n % 3),
        at: start + ((n + random() * 20) / size) * 3649 * DAY,
        labels: folder.startsWith("Gmail") && random() < 0.7 ? ["Gmail/INBOX"] : [],
      });
      archive.files.push(store.fileOf(folder, id));
      archive.textBytes += paragraphs.join(" ").length;
    }
  })();
  return archive;
}
