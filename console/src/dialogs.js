// Asks for consent before a change, makes it once, and tells what came of it.

import { Failure, call, randomName } from "./api.js";
import { box, button, element, fill, find } from "./dom.js";
import { note } from "./parts.js";
import { refresh } from "./routes.js";

/** A dialog may stay open for long before its change is sent again. */
const KEY_SECONDS = "86400";
const UNKNOWN = "The change may have happened";
const APPLIES_ONCE = "It is safe to send again from here: it applies once.";

/** @typedef {(method: string, path: string, body?: unknown) => Promise<any>} Send */

/**
 * @param {string} title
 * @param {Content} content
 */
export function openDialog(title, content) {
  const dialog = element("dialog", { "aria-label": title }, element("h2", {}, title), content);
  dialog.addEventListener("close", () => {
    if (dialog.querySelector(".sending")) dialog.showModal();
    else dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {Content} text For the page's notice, which null clears. */
export function tell(text) {
  fill(find("#notice"), text && element("p", {}, text));
}

/**
 * @param {unknown} error
 * @param {boolean} mayHaveHappened
 * @param {string} repeatNote
 */
function explain(error, mayHaveHappened, repeatNote) {
  return element(
    "div",
    { class: "failure", role: "alert" },
    element("strong", {}, mayHaveHappened ? UNKNOWN : "Nothing was changed"),
    element("p", {}, error instanceof Error ? error.message : String(error)),
    mayHaveHappened && element("p", {}, repeatNote),
  );
}

/**
 * Nothing changes unless the operator agrees. The focus starts on Cancel, and the dialog stays open
 * while the change is on its way.
 * @param {string} action Such as "Reset".
 * @param {Content} question
 * @param {(send: Send) => Promise<Content>} change Returns what to tell of its result.
 * @param {string} [repeatNote] What a second sending does, if its route reads no idempotency key.
 * @returns {Promise<boolean>} Whether the change was made, once the dialog has closed.
 */
export function confirmChange(action, question, change, repeatNote = APPLIES_ONCE) {
  // Even the browser sends a request again if its connection drops.
  const headers = { "Idempotency-Key": randomName(), "Idempotency-Seconds": KEY_SECONDS };
  let [wasSent, isDone, mayHaveHappened] = [false, false, false];

  const agree = async () => {
    wasSent = cancel.disabled = agreeing.disabled = true;
    fill(outcome, box("sending", note("Sending. It can no longer be cancelled.")));
    try {
      tell(await change((method, path, body) => call(method, path, body, headers)));
      isDone = true;
      fill(outcome);
      dialog.close();
    } catch (error) {
      const failure = error instanceof Failure ? error : null;
      mayHaveHappened ||= !failure?.isRefusal;
      fill(outcome, explain(error, mayHaveHappened, repeatNote));
      cancel.disabled = agreeing.disabled = false;
      agreeing.hidden = !mayHaveHappened && failure?.status !== 503;
      agreeing.textContent = "Send again";
      cancel.textContent = "Close";
      cancel.focus();
    }
  };
  const cancel = button("Cancel", () => dialog.close(), { autofocus: true });
  const agreeing = button(action, agree, { class: "danger" });
  const outcome = element("div", { role: "status" });

  tell(null);
  const dialog = openDialog(`${action}?`, [
    box("question", question),
    outcome,
    box("buttons", cancel, agreeing),
  ]);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (dialog.open) return;
      if (!isDone && mayHaveHappened) tell(`${UNKNOWN}. Look before you repeat it.`);
      if (wasSent) refresh();
      resolve(isDone);
    });
  });
}
