// Copy all, and the downloads. The server writes the files, with the code that `captioner caption` uses.

import { copy, say } from "./app-notices.js";
import * as server from "./app-server.js";

/** Pasted into a spreadsheet, these would begin a formula. */
const asText = (cell) => cell.replace(/^[=+\-@]/, "'$&");

function rowsOf(cards) {
  const photos = cards.filter(({ ready }) => ready).map(({ photo }) => photo);
  if (!photos.length) say("No caption is ready yet.");
  return photos.map(({ name, caption, edited, result }) => ({
    image: name,
    caption,
    confidence: edited ? null : result.confidence,
  }));
}

function report(verb, rows, cards) {
  const missing = cards.length - rows.length;
  const done = `${verb} ${rows.length} caption${rows.length === 1 ? "" : "s"}.`;
  say(missing ? `${done} Left out ${missing} that failed or still wait.` : done);
}

export async function copyAll(cards) {
  const rows = rowsOf(cards);
  const lines = rows.map(({ image, caption }) => `${asText(image)}\t${asText(caption)}`);
  if (rows.length && (await copy(lines.join("\n")))) report("Copied", rows, cards);
}

/** Whether a file was downloaded. */
export async function download(cards, kind, name) {
  const rows = rowsOf(cards);
  if (!rows.length) return false;
  try {
    const href = URL.createObjectURL(await server.exported(kind, rows));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    report("Downloaded", rows, cards);
    return true;
  } catch (error) {
    say(`Nothing was downloaded. ${error.message} Copy all works without it.`);
    return false;
  }
}
