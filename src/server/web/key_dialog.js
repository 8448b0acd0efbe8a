// Asks for the API key when the server wants one, and when the Key button is pressed.

import { apiEvents } from "./api.js";
import { byId } from "./dom.js";
import { preference, setPreference, storedIn } from "./preferences.js";

/** @param {() => void} onKey Called once a new key is set. */
export function startKeyDialog(onKey) {
  const dialog = byId("key-dialog", HTMLDialogElement);
  const input = byId("key", HTMLInputElement);
  const remember = byId("remember-key", HTMLInputElement);
  const opener = byId("open-key");
  // Requests that run on a timer must not bring back a dialog that was dismissed.
  let hasAsked = false;

  /** @param {string} reason */
  function open(reason) {
    byId("key-reason").textContent = reason;
    input.value = preference("key");
    remember.checked = Boolean(storedIn("key", "localStorage"));
    dialog.showModal();
    input.select();
  }

  opener.hidden = !preference("key");
  opener.onclick = () => open("Leave it empty to forget the key.");
  byId("close-key").onclick = () => dialog.close();
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    setPreference("key", input.value.trim(), remember.checked ? "localStorage" : "sessionStorage");
    hasAsked = false;
    dialog.close();
    onKey();
  };
  apiEvents.addEventListener("unauthorised", () => {
    opener.hidden = false;
    if (!hasAsked && !dialog.open) {
      open(preference("key") ? "The server refused this key." : "This server needs a key.");
    }
    hasAsked = true;
  });
}
