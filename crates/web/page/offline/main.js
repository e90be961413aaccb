// The entry point of an exported file. With no server to ask, the modules here answer from the embedded snapshot,
// as the query crate would. The browser tests hold both to the same numbers.

import { showFatal, start } from "../app.js";
import { State, asChanges } from "../state.js";
import { answerer } from "./answers.js";
import { readSnapshot } from "./snapshot.js";

try {
  const snapshot = await readSnapshot(document.getElementById("snapshot")?.textContent ?? "");
  if (!location.hash) new State().go(asChanges(snapshot.start), { replace: true });
  await start(answerer(snapshot));
} catch (cause) {
  showFatal(new Error(`This file is damaged, or this browser is too old to read it (${cause}).`));
}
