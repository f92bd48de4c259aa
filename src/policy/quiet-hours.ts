import { MINUTE } from "../time";
import { BadValue } from "./field";

/** Each window carries its own zone, so another layer's timezone cannot move it. */
export interface Window {
  text: string;
  zone: string;
  /** Minutes after midnight on the wall clock. */
  start: number;
  end: number;
}

const MINUTES_A_DAY = 24 * 60;

export function parseWindow(text: string, zone: string): Window {
  const clock = (hours?: string, minutes?: string): number =>
    Number(minutes) < 60 ? Number(hours) * 60 + Number(minutes) : Number.NaN;
  const found = /^\s*(\d\d?):(\d\d)\s*[-–—]\s*(\d\d?):(\d\d)\s*$/.exec(text) ?? [];
  const [start, end] = [clock(found[1], found[2]), clock(found[3], found[4])];
  if (!(start < MINUTES_A_DAY && end <= MINUTES_A_DAY && start !== end)) {
    throw new BadValue("has an entry that is not a span between two times", 'Write it like "22:00-08:00".');
  }
  return { text, zone, start, end };
}

export function checkZone(zone: string): string {
  try {
    return Temporal.Instant.fromEpochMilliseconds(0).toZonedDateTimeISO(zone.trim()).timeZoneId;
  } catch {
    throw new BadValue("is not a time zone", 'Use a name like "Europe/Paris" or "America/New_York".');
  }
}

function localTime(at: number, zone: string): Temporal.ZonedDateTime {
  return Temporal.Instant.fromEpochMilliseconds(Math.floor(at)).toZonedDateTimeISO(zone);
}

export function contains({ start, end, zone }: Window, at: number): boolean {
  const { hour, minute } = localTime(at, zone);
  const time = hour * 60 + minute;
  return start < end ? time >= start && time < end : time >= start || time < end;
}

/** When a window that contains `at` ends. A clock change can move that, or skip past the end altogether. */
export function endAfter(window: Window, at: number): number {
  const local = localTime(at, window.zone);
  const minutesLeft = (window.end - local.hour * 60 - local.minute + MINUTES_A_DAY) % MINUTES_A_DAY || MINUTES_A_DAY;
  const end = at - (at % MINUTE) + minutesLeft * MINUTE;
  const change = local.getTimeZoneTransition("next")?.epochMilliseconds ?? Number.POSITIVE_INFINITY;
  if (end < change) return end;
  return contains(window, change) ? endAfter(window, change) : change;
}
