// Photos that are chosen, dropped or pasted, each as { name, file }. In a folder, the name is the photo's path.

import { rules } from "./app-server.js";

const isLitter = (name) => rules.litter.some((start) => name.startsWith(start));
const isPhoto = (name) => rules.suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));
const wanted = (path) => isPhoto(path) && !path.split("/").slice(1).some(isLitter);
const byName = (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true });

export const loose = (files) => [...files].map((file) => ({ name: file.name, file }));

export function chosenFolder(files) {
  const found = [...files].map((file) => ({ name: file.webkitRelativePath, file }));
  return found.filter(({ name }) => wanted(name)).sort(byName);
}

/** Call it during the drop event: the browser empties `transfer` afterwards. */
export async function dropped(transfer) {
  const items = [...transfer.items].filter(({ kind }) => kind === "file");
  const found = items.map(async (item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? (await inFolder(entry)).sort(byName) : loose([item.getAsFile()]);
  });
  return (await Promise.all(found)).flat();
}

async function inFolder(folder) {
  const reader = folder.createReader();
  const nextEntries = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  const found = [];
  // A folder is listed about 100 entries at a time.
  for (let entries = await nextEntries(); entries.length; entries = await nextEntries()) {
    found.push(...entries.filter(({ name }) => !isLitter(name)).map(inEntry));
  }
  return (await Promise.all(found)).flat();
}

async function inEntry(entry) {
  if (entry.isDirectory) return inFolder(entry);
  if (!isPhoto(entry.name)) return [];
  const file = await new Promise((resolve) => entry.file(resolve, () => resolve(null)));
  return [{ name: entry.fullPath.slice(1), file }]; // without a file, its card says that it cannot be read
}
