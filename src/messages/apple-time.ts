/** chat.db counts from 2001: in nanoseconds, or in seconds in histories from before macOS 10.13. */
const APPLE_EPOCH_MS = 978_307_200_000;
const FIRST_NANOSECOND_STAMP = 100_000_000_000n;
export const LAST_STAMP = 2n ** 63n - 1n;

/** SQL for a date column as epoch milliseconds. */
export function epochMsSql(column: string): string {
  const stamp = `max(0, ifnull(CAST(${column} AS INTEGER), 0))`;
  return `(CASE WHEN ${column} >= ${FIRST_NANOSECOND_STAMP} THEN ${stamp} / 1000000 ELSE ${stamp} * 1000 END + ${APPLE_EPOCH_MS})`;
}

export function toStamp(epochMs: number): bigint {
  if (epochMs <= APPLE_EPOCH_MS) return 0n;
  return epochMs > 1e13 ? LAST_STAMP : BigInt(Math.round(epochMs - APPLE_EPOCH_MS)) * 1_000_000n;
}

/** The half-open ranges of stored dates that mean [from, to): first those in seconds, then those in nanoseconds. */
export function stampRanges(from: number, to: number): [bigint, bigint][] {
  const seconds = (at: number): bigint => (toStamp(at) + 999_999_999n) / 1_000_000_000n;
  const nanoseconds = (at: number): bigint =>
    toStamp(at) > FIRST_NANOSECOND_STAMP ? toStamp(at) : FIRST_NANOSECOND_STAMP;
  return [
    [seconds(from), seconds(to)],
    [nanoseconds(from), nanoseconds(to)],
  ];
}
