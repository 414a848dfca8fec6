// The token in use: what it may do, and how to change it.

import { get, token } from "./api.js";
import { openDialog, tell } from "./dialogs.js";
import { button, element, fill, find } from "./dom.js";
import { form, input, note } from "./parts.js";
import { refresh } from "./routes.js";

/** @type {Caller | null} */
let caller = null;

/** Asks what the token may do, and has the page's header say so. */
export async function identifyCaller() {
  try {
    caller = await get("_/token");
  } catch (error) {
    caller = null;
    throw error;
  } finally {
    drawHeader();
  }
}

/** @param {string} scope */
export function may(scope) {
  return caller?.scopes.includes(scope) ?? false;
}

export function seesLimits() {
  return may("read") && Boolean(caller?.policies.length);
}

export function seesAudiences() {
  return may("read") && Boolean(caller?.audiences);
}

/**
 * Stands in the place of a change that the token may not make.
 * @param {string} change Such as "A reset".
 * @param {string} scope
 */
export function lacking(change, scope) {
  return note(`${change} needs a token with the scope `, element("code", {}, scope), ".");
}

function drawHeader() {
  // During an outage nothing is known of the token, and every link stays.
  find("nav [data-section=limits]").hidden = caller !== null && !seesLimits();
  find("nav [data-section=audiences]").hidden = caller !== null && !seesAudiences();
  fill(
    find("#caller"),
    caller?.name && [
      element("b", {}, element("bdi", {}, caller.name)),
      element("small", {}, caller.scopes.join(", ")),
    ],
  );
  find("#token").hidden = !caller?.name;
  find("#sign-out").hidden = !token.get();
}

/** @param {() => void} [close] Ends the dialog that the form is in. */
export function tokenForm(close) {
  const secret = input("Token", "secret", { type: "password", pattern: "[ -~]*", required: true });
  const signingIn = form(secret, "Use token", (valueOf) => {
    token.set(valueOf("secret").trim());
    close?.();
    refresh();
  });
  if (close) signingIn.append(button("Cancel", close));
  return [
    note(
      "Reading needs the scope ",
      element("code", {}, "read"),
      ", and changes need others. It stays in this tab.",
    ),
    signingIn,
  ];
}

export function askForToken() {
  /** @type {HTMLDialogElement} */
  const dialog = openDialog(
    "Use another token",
    tokenForm(() => dialog.close()),
  );
}

export function signOut() {
  token.set("");
  tell(null);
  refresh();
}
