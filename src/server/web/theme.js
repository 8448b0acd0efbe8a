// Light or dark: as the system has it, until the button says otherwise.

import { byId } from "./dom.js";
import { preference, setPreference } from "./preferences.js";

export function startTheme() {
  const toggle = byId("theme");
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (systemIsDark.matches ? "dark" : "light");
  const other = () => ((preference("theme") || system()) === "dark" ? "light" : "dark");

  function apply() {
    document.documentElement.style.colorScheme = preference("theme");
    toggle.title = toggle.ariaLabel = `Switch to the ${other()} theme`;
  }

  toggle.onclick = () => {
    setPreference("theme", other() === system() ? "" : other());
    apply();
  };
  systemIsDark.onchange = apply;
  apply();
}
