// Asks for a token, and for consent before a change.

import { Failure, token } from "./api.js";
import { box, button, element, fill, find } from "./dom.js";
import { form, input, note } from "./parts.js";
import { refresh } from "./routes.js";

/**
 * @param {string} title
 * @param {(close: () => void) => Content} content
 */
function open(title, content) {
  const dialog = element("dialog", { "aria-label": title });
  fill(
    dialog,
    element("h2", {}, title),
    content(() => dialog.close()),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {() => void} [done] */
export function tokenForm(done) {
  const secret = input("Token", "secret", { type: "password", pattern: "[ -~]*" });
  return [
    note(
      "Reading needs the scope ",
      element("code", {}, "read"),
      ", and changes need others. It stays in this tab.",
    ),
    form(secret, "Use token", (valueOf) => {
      token.set(valueOf("secret").trim());
      done?.();
      refresh();
    }),
  ];
}

export function askForToken() {
  open("Use another token", tokenForm);
}

/** @param {unknown} error */
function explain(error) {
  const detail = error instanceof Error ? error.message : String(error);
  const wasRefused =
    error instanceof Failure && error.status > 0 && (error.status < 500 || error.status === 503);
  const outcome = wasRefused
    ? "Nothing was changed"
    : "The change may have happened: look before you repeat it";
  return element(
    "div",
    { class: "failure", role: "alert" },
    element("strong", {}, outcome),
    element("p", {}, detail),
  );
}

/**
 * Nothing changes unless the operator agrees. The focus starts on Cancel.
 * @param {string} action Such as "Reset".
 * @param {Content} question
 * @param {() => Promise<Content>} change Returns what to tell of its result.
 */
export function confirmChange(action, question, change) {
  open(`${action}?`, (close) => {
    const cancel = button("Cancel", close, { autofocus: true });
    const buttons = box("buttons", cancel);
    const agree = async () => {
      agreeing.disabled = true;
      try {
        fill(find("#notice"), element("p", {}, await change()));
        close();
      } catch (error) {
        buttons.before(explain(error));
        cancel.textContent = "Close";
        cancel.focus();
      }
      refresh();
    };
    const agreeing = button(action, agree, { class: "danger" });
    buttons.append(agreeing);
    return [element("p", {}, question), buttons];
  });
}
