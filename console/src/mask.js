// One mask: its flags, each of which can be granted or revoked.

import { get, recordPath } from "./api.js";
import { lacking, may } from "./caller.js";
import { confirmChange } from "./dialogs.js";
import { box, button, element } from "./dom.js";
import { badge, card, idText, later, note, straySpace } from "./parts.js";
import { layoutHref, recordHref } from "./routes.js";

/**
 * @param {Layout} layout
 * @param {string} id
 * @returns {View}
 */
export function maskView(layout, id) {
  const path = recordPath(layout, id);
  const flags = later(async () => {
    /** @type {{exists: boolean, flags: string[], mask: string}} */
    const { exists, flags: held, mask } = await get(path);
    const inUse = (layout.flags ?? []).filter((flag) => !layout.retired?.includes(flag));
    return [
      !exists && note(badge("Never written", "warn"), " No mask has this id, so it holds no flag."),
      box("flags", ...inUse.map((flag) => flagButton(path, id, flag, held.includes(flag)))),
      note(
        `${held.length} of ${inUse.length} are held. As a number, the mask is `,
        element("code", {}, mask),
        ".",
      ),
      !may("admin") && lacking("Granting or revoking", "admin"),
    ];
  });
  return {
    title: id,
    trail: [
      ["Overview", "#/"],
      [layout.layout, layoutHref(layout.layout)],
    ],
    body: [straySpace(id, (other) => recordHref(layout.layout, other)), card("Flags", flags)],
  };
}

/**
 * @param {string} path
 * @param {string} id
 * @param {string} flag
 * @param {boolean} isHeld
 */
function flagButton(path, id, flag, isHeld) {
  const action = isHeld ? "Revoke" : "Grant";
  const toggle = () =>
    confirmChange(
      action,
      element("p", {}, `${action} ${flag} for `, idText(id), "."),
      async (send) => {
        await send(isHeld ? "DELETE" : "PUT", `${path}/${flag}`);
        return `${flag} is ${isHeld ? "revoked" : "granted"}.`;
      },
    );
  return button(flag, toggle, {
    id: `flag-${flag}`,
    "aria-pressed": String(isHeld),
    disabled: !may("admin"),
  });
}
