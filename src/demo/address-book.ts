import { realSystem } from "../macos/system";
import { Contacts, type People } from "../messages/contacts";
import type { Paths } from "../paths";

/** The simulated Mac's contacts, as its own apps see them. */
export function addressBook(paths: Paths): People {
  return new Contacts(paths, realSystem).people("US");
}
