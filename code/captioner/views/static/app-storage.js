// The browser's copy of the work, which outlives a reload.
// Edits and settings go to localStorage, which writes at once. Cards and photos are large, and go to IndexedDB.

const TABLES = ["cards", "files"];
const unsaved = document.getElementById("unsaved");
let pending = 0;

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("captioner");
  opening.onupgradeneeded = () => TABLES.forEach((name) => opening.result.createObjectStore(name));
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

/** The result of `action` on a table, or undefined if the browser's storage is full or turned off. */
async function transact(table, mode, action) {
  try {
    const transaction = (await database).transaction(table, mode);
    const request = action(transaction.objectStore(table));
    await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
    return request?.result;
  } catch {
    unsaved.hidden = false;
  }
}

const write = (table, action) => transact(table, "readwrite", action);

export const loadCards = async () => (await transact("cards", "readonly", (table) => table.getAll())) ?? [];
export const saveCards = (cards) => write("cards", (table) => cards.forEach((card) => table.put(card, card.id)));
export const loadFile = (id) => transact("files", "readonly", (table) => table.get(id));
export const saveFile = (id, blob) => write("files", (table) => table.put(blob, id));

export function forget(ids) {
  return Promise.all(TABLES.map((name) => write(name, (table) => ids.forEach((id) => table.delete(id)))));
}

export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

/** A value of null removes the key. */
export function remember(key, value) {
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(value));
  } catch {
    unsaved.hidden = false;
  }
}

/** Leaving the page asks first until `saving` has settled. */
export function guard(saving) {
  pending += 1;
  return saving.finally(() => (pending -= 1));
}

addEventListener("beforeunload", (event) => {
  if (pending || !unsaved.hidden) event.preventDefault();
});
