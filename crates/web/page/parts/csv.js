// Tables as files.

import { h } from "../dom.js";

/** @typedef {string | number | null} Field */

/** @param {Field} field */
function quoted(field) {
  if (typeof field !== "string") return String(field ?? "");
  // A spreadsheet would run a name that looks like a formula.
  return `"${field.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

/**
 * @param {string} name The file's, without its extension.
 * @param {() => Field[][]} rows The titles first.
 */
export function csvButton(name, rows) {
  const save = () => {
    const lines = rows().map((row) => `${row.map(quoted).join(",")}\r\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
    h("a", { href, download: `${name}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return h("button", { id: `csv-${name}`, class: "last", onclick: save }, "Download CSV");
}
