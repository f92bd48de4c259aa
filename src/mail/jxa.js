// The one script that imsgc runs against Mail, in JavaScript for Automation. It only reads properties, and its data
// comes as one JSON argument. Each call on a Mail object is an Apple Event, so lists are fetched a property at a time.
// osascript gets this text without the word `export`, which lets the simulated Mac run the same code.

const LOCAL_ACCOUNT = "local";
const MAX_DEPTH = 20;
const MAX_TEXT = 1000;
const MAX_LISTED = 500;
const [FIRST_RANGE, LONGEST_RANGE] = [8, 256];
const QUICK_RANGE_MS = 700;
const NO_SUCH_OBJECT = [-1728, -1719];
const NO_VALUE = [...NO_SUCH_OBJECT, -1700, -1708, -10000];

/** Null for these errors. Any other, such as a timeout or a refusal, must not pass for an absent value. */
function orNull(read, errors = NO_VALUE) {
  try {
    const value = read();
    return value === undefined ? null : value;
  } catch (error) {
    if (errors.includes(error.errorNumber)) return null;
    throw error;
  }
}

function plain(value) {
  if (Array.isArray(value)) return value.slice(0, MAX_LISTED).map(plain);
  if (value instanceof Date) return value.getTime();
  return typeof value === "string" ? value.slice(0, MAX_TEXT) : value;
}

/** An account lists all its mailboxes by their last names. The top container is the account, which has none. */
function pathOf(mailbox, name) {
  const path = [name];
  for (let inner = mailbox; path.length < MAX_DEPTH; ) {
    const container = orNull(() => inner.container());
    if (!container || orNull(() => container.id()) !== null) break;
    const containerName = orNull(() => container.name());
    if (!containerName) break;
    path.unshift(containerName);
    inner = container;
  }
  return path;
}

function mailboxesOf(mail, account) {
  return account === LOCAL_ACCOUNT ? mail.mailboxes : mail.accounts.byId(account).mailboxes;
}

function folders(mail) {
  const names = mail.accounts.name();
  const accounts = mail.accounts.id().map((id, n) => ({ id, name: plain(names[n]) }));
  const found = [];
  for (const account of [...accounts.map(({ id }) => id), LOCAL_ACCOUNT]) {
    const mailboxes = mailboxesOf(mail, account);
    (orNull(() => mailboxes.name()) || []).forEach((name, n) => {
      if (account === LOCAL_ACCOUNT && orNull(() => mailboxes[n].account())) return;
      found.push({ account, path: pathOf(mailboxes[n], name) });
    });
  }
  return { accounts, folders: found };
}

/** The first of `paths` that names exactly one mailbox. Asking by name fails for Gmail's labels. */
function findMailbox(mail, { account, paths }) {
  const mailboxes = mailboxesOf(mail, account);
  const names = orNull(() => mailboxes.name(), NO_SUCH_OBJECT) || [];
  const spelling = (path) => JSON.stringify(path).normalize();
  for (const path of paths) {
    const matches = [...names.keys()].filter(
      (n) =>
        names[n].normalize() === path[path.length - 1] &&
        spelling(pathOf(mailboxes[n], names[n])) === spelling(path) &&
        !(account === LOCAL_ACCOUNT && orNull(() => mailboxes[n].account())),
    );
    if (matches.length > 0) return matches.length === 1 ? mailboxes[matches[0]] : null;
  }
  return null;
}

const READERS = {
  subject: (messages) => messages.subject(),
  sender: (messages) => messages.sender(),
  at: (messages) => messages.dateReceived(),
  read: (messages) => messages.readStatus(),
  flagged: (messages) => messages.flaggedStatus(),
  deleted: (messages) => messages.deletedStatus(),
  to: (messages) => messages.toRecipients.address(),
  cc: (messages) => messages.ccRecipients.address(),
  bcc: (messages) => messages.bccRecipients.address(),
  sentAt: (messages) => messages.dateSent(),
  messageId: (messages) => messages.messageId(),
  attachments: (messages) => messages.mailAttachments.name(),
};

/** The first messages of a mailbox, for as long as the count, the time and the room last. */
function scan(mail, { folder, properties, maxCount, maxMs, maxCharacters }) {
  const deadline = Date.now() + maxMs;
  const mailbox = findMailbox(mail, folder);
  if (!mailbox) return null;
  const total = mailbox.messages.length;
  const end = Math.min(total, maxCount);
  const messages = [];
  for (let room = maxCharacters, size = FIRST_RANGE; messages.length < end && room > 0 && Date.now() < deadline; ) {
    const started = Date.now();
    const first = messages.length;
    // This `slice` includes its end.
    const range = mailbox.messages.slice(first, Math.min(first + size, end) - 1);
    const ids = range.id();
    const rows = ids.map((id) => ({ id }));
    for (const property of properties) {
      const read = READERS[property];
      // One message with no date fails its whole range.
      const values = orNull(() => read(range)) || ids.map((id) => orNull(() => read(mailbox.messages.byId(id))));
      for (const [n, row] of rows.entries()) row[property] = plain(values[n]);
    }
    // Mail that arrived meanwhile has shifted the columns against each other.
    if (String(range.id()) !== String(ids)) continue;
    if (rows.length === 0) break;
    for (const row of rows) {
      room -= JSON.stringify(row).length + 1;
      if (room > 0) messages.push(row);
    }
    // Mail's speed varies a hundredfold, and a range that outlasts the timeout loses the whole answer.
    if (Date.now() - started < QUICK_RANGE_MS) size = Math.min(2 * size, LONGEST_RANGE);
  }
  return { total, messages };
}

function read(mail, { claims, properties, bodyCharacters }) {
  const mailboxes = new Map();
  return claims.map(({ folder, id, proved }) => {
    const key = JSON.stringify(folder);
    if (!mailboxes.has(key)) mailboxes.set(key, findMailbox(mail, folder));
    const mailbox = mailboxes.get(key);
    if (!mailbox) return null;
    // `byId` finds a message in any mailbox, so it is no proof that this one holds it.
    if (!proved && mailbox.messages.whose({ id }).length === 0) return null;
    const message = mailbox.messages.byId(id);
    if (orNull(() => message.id(), NO_SUCH_OBJECT) !== id) return null;
    const row = { id };
    for (const property of properties) row[property] = plain(orNull(() => READERS[property](message)));
    const content = bodyCharacters ? orNull(() => message.content()) : null;
    return { ...row, content: content === null ? null : content.slice(0, bodyCharacters) };
  });
}

export function answer(mail, json) {
  const request = JSON.parse(json);
  return JSON.stringify({ folders, scan, read }[request.action](mail, request));
}

export function run(argv) {
  return answer(Application("com.apple.mail"), argv[0]);
}
