// The entry point of the page that `ascribe view` serves.

import { start } from "./app.js";

const STOPPED = "The viewer's server has stopped. Run `ascribe view` again, and open the address that it prints.";

await start(async (ask, question, query) => {
  const stopped = () => Promise.reject(new Error(STOPPED));
  const response = await fetch("api", { method: "POST", body: JSON.stringify({ ask, ...question, query }) }).catch(
    stopped,
  );
  const text = await response.text().catch(stopped);
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
});
