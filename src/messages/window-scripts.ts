/** Scripts for System Events. Text is written straight into the field, so the clipboard is never touched. */

export const FAILED_WHILE_SENDING = 9001;
const WRONG_WINDOW = 9002;
export const DRAFT_IN_FIELD = 9003;
export const NO_PICKER = 9004;

const MESSAGES = 'first process whose bundle identifier is "com.apple.MobileSMS"';

/** Gives "true" or "false". */
export const PROBE_SCRIPT = `on run argv
  tell application "System Events"
    return UI elements enabled
  end tell
end run
`;

/** Gives the app that was in front before the link was opened. */
export const OPEN_SCRIPT = `on run argv
  set theLink to item 1 of argv
  tell application "System Events"
    set theBundle to bundle identifier of (first process whose frontmost is true)
  end tell
  open location theLink
  return theBundle
end run
`;

const IN_FRONT = `if (frontmost of theApp) is not true then error "Messages is not in front" number ${WRONG_WINDOW}`;

/** Gives the window a moment, and then its title. */
export const TITLE_SCRIPT = `on run argv
  delay 0.2
  tell application "System Events"
    set theApp to ${MESSAGES}
    ${IN_FRONT}
    return name of window 1 of theApp
  end tell
end run
`;

const STILL_THERE = `${IN_FRONT}
    if (name of window 1 of theApp) is not theTitle then error "Another chat is open" number ${WRONG_WINDOW}`;
const READ_FIELD = `set theDraft to value of theField
    if theDraft is missing value then set theDraft to ""`;

/** `steps` run once the right chat is in front, with an empty message field that has the focus. */
function inChat(steps: string): string {
  return `on run argv
  set theTitle to item 1 of argv
  set thePayload to item 2 of argv
  tell application "System Events"
    set theApp to ${MESSAGES}
    set theField to value of attribute "AXFocusedUIElement" of theApp
    set theFieldId to value of attribute "AXIdentifier" of theField
    if theFieldId is not "messageBodyField" then error "The focus is elsewhere" number ${WRONG_WINDOW}
    ${READ_FIELD}
    if theDraft is not "" then error "There is a draft" number ${DRAFT_IN_FIELD}
    ${STILL_THERE}
    ${steps}
  end tell
end run
`;
}

export const TYPE_SCRIPT = inChat(`try
      set value of theField to thePayload
      if (value of theField) is not thePayload then error "The text did not stay" number ${WRONG_WINDOW}
      ${STILL_THERE}
    on error
      if (value of theField) is thePayload then set value of theField to ""
      error "The window changed" number ${WRONG_WINDOW}
    end try
    try
      key code 36
    on error
      error "Failed while sending" number ${FAILED_WHILE_SENDING}
    end try`);

// If the picker does not open, the digit lands in the field, where Return would send it as a message.
export const REACT_SCRIPT = inChat(`keystroke "t" using command down
    delay 0.3
    ${STILL_THERE}
    try
      keystroke thePayload
      delay 0.2
      ${READ_FIELD}
      if theDraft is thePayload then set value of theField to ""
      ${STILL_THERE}
      if theDraft is "" then key code 36
    on error
      error "Failed while reacting" number ${FAILED_WHILE_SENDING}
    end try
    if theDraft is not "" then error "The picker did not open" number ${NO_PICKER}`);

export const RESTORE_SCRIPT = `on run argv
  set theBundle to item 1 of argv
  tell application "System Events"
    set frontmost of (first process whose bundle identifier is theBundle) to true
  end tell
end run
`;
