export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** ISO 8601 in this machine's zone, with its offset. */
export function isoDate(at: number): string {
  const east = -new Date(at).getTimezoneOffset();
  const local = new Date(at + east * MINUTE).toISOString();
  if (east === 0) return local;
  const offset = new Date(Math.abs(east) * MINUTE).toISOString().slice(11, 16);
  return `${local.slice(0, -1)}${east > 0 ? "+" : "-"}${offset}`;
}

/** Epoch milliseconds of an ISO 8601 date. Without an offset it is local time, and a bare day starts at midnight. */
export function parseDate(text: string): number | undefined {
  const typed = text.trim();
  try {
    if (/\d:\d\d.*(Z|[+-]\d\d(:?\d\d)?)$/i.test(typed)) return Temporal.Instant.from(typed).epochMilliseconds;
    return Temporal.PlainDateTime.from(typed).toZonedDateTime(Temporal.Now.timeZoneId()).epochMilliseconds;
  } catch {
    return undefined;
  }
}

/** "45s", "2m 14s", "3h 5m". */
export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / SECOND));
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  const [large, small] =
    minutes < 60 ? [`${minutes}m`, `${seconds % 60}s`] : [`${Math.floor(minutes / 60)}h`, `${minutes % 60}m`];
  return small.startsWith("0") ? large : `${large} ${small}`;
}

/** The work's result, or undefined if it takes longer. It goes on either way, and a later failure is dropped. */
export async function within<T>(ms: number, work: T | Promise<T>): Promise<T | undefined> {
  const late = Promise.withResolvers<undefined>();
  const timer = setTimeout(late.resolve, ms);
  try {
    return await Promise.race([work, late.promise]);
  } finally {
    clearTimeout(timer);
  }
}

/** The same for work that has no result: whether it ended in time. */
export async function endsWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  return (await within(ms, Promise.all([work]))) !== undefined;
}
