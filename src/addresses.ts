import { type CountryCode, isSupportedCountry, parsePhoneNumberFromString } from "libphonenumber-js/min";

export type Region = CountryCode;

const EMAIL = /^[^\s@;]+@[^\s@;]+\.[^\s@;]+$/;
const PHONE_LIKE = /^\(?\+?[\d\s().\-/‐-―−]+$/;
const LONGEST_SHORT_CODE = 6;

export function isRegion(text: string): text is Region {
  return isSupportedCountry(text);
}

export function regionOf(number: string): Region | undefined {
  return parsePhoneNumberFromString(number)?.country;
}

/** Contacts and the iPhone wrap a copied number in invisible direction marks. */
function bare(text: string): string {
  return text
    .normalize("NFKC")
    .replace(/\p{Cf}/gu, "")
    .trim()
    .replace(/^(tel|mailto|imessage|sms):/i, "");
}

export function looksLikePhone(text: string): boolean {
  const typed = bare(text);
  return PHONE_LIKE.test(typed) && typed.replace(/\D/g, "").length > LONGEST_SHORT_CODE;
}

/** An E.164 number, a short code or a lower-case email; undefined for anything else, such as a name. */
export function parseAddress(text: string, region?: Region): string | undefined {
  if (/^\+[1-9]\d{6,14}$/.test(text)) return text;
  const typed = bare(text);
  if (EMAIL.test(typed)) return typed.toLowerCase();
  if (/^\d{3,6}$/.test(typed)) return typed;
  if (!looksLikePhone(typed)) return undefined;
  const number = parsePhoneNumberFromString(typed.replace(/^\(\+/, "+("), region);
  return number?.isPossible() ? number.number : undefined;
}

/** A handle from chat.db, which may also be a sender's name or a business URN. */
export function normalizeHandle(handle: string, region?: Region): string {
  return parseAddress(handle.replace(/\(\w+\)$/, ""), region) ?? handle;
}

/** A full number or an email, as against a short code or a business's name. */
export function isPersonal(address: string): boolean {
  return /^\+|@/.test(address);
}

export function directKey(address: string): string {
  return `-;${address}`;
}

/** A chat's identity without the service prefix, which macOS 26 rewrites. Undefined if this is no chat GUID. */
export function chatKey(guid: string, region?: Region): string | undefined {
  const [, separator, identifier] = /^[A-Za-z]+;([-+]);(.+)$/.exec(guid.trim()) ?? [];
  if (!identifier) return undefined;
  return separator === "-" ? directKey(normalizeHandle(identifier, region)) : `+;${identifier}`;
}
