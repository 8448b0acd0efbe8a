// Starts the page, and shows the view that the address names: #chat/ID, #cache or #decisions.

import { CacheView } from "./cache/view.js";
import { ChatView } from "./chat/view.js";
import { DecisionsView } from "./decisions/view.js";
import { byId } from "./dom.js";
import { startKeyDialog } from "./key_dialog.js";
import { ModelPicker } from "./models.js";
import { startTheme } from "./theme.js";

const VIEWS = ["chat", "cache", "decisions"];

const models = new ModelPicker(() => cache.refresh());
const chat = new ChatView(models);
const cache = new CacheView(models);
new DecisionsView(models);

function showView() {
  const [asked, id = ""] = location.hash.slice(1).split("/");
  const shown = VIEWS.includes(asked) ? asked : "chat";
  for (const name of VIEWS) {
    // An id that matched the address would take the focus as the page loads.
    byId(`${name}-view`).hidden = name !== shown;
    byId(`${name}-link`).ariaCurrent = name === shown ? "page" : null;
  }
  if (shown === "chat") {
    chat.open(id);
  }
  models.refresh();
}

startTheme();
startKeyDialog(() => models.refresh());
addEventListener("hashchange", showView);
showView();
