// The set of cards, and the loop that sends their photos to the server one at a time.

import { Card } from "./app-card.js";
import { copyAll, download } from "./app-export.js";
import { chosenFolder, dropped, loose } from "./app-files.js";
import { announce, say } from "./app-notices.js";
import { Photo } from "./app-photo.js";
import * as server from "./app-server.js";
import { offerModels, restoreSettings, settings } from "./app-settings.js";
import * as storage from "./app-storage.js";

const byId = (id) => document.getElementById(id);
const [results, offline, doubtful] = ["results", "offline", "doubtful"].map(byId);
const SECONDS_BETWEEN_TRIES = 3;

let cards = []; // in the order shown
let working = false;
let nextTry;

const photosOf = (some) => some.map(({ photo }) => photo);
const newCard = (photo) => new Card(photo, { changed: refresh, remove: (card) => remove([card]) });

// ---- The set

/** Newest first, or the doubtful first. The card with the focus is not moved, since that would end an edit. */
function arrange() {
  cards.sort(({ photo: a }, { photo: b }) => (doubtful.checked && a.trust - b.trust) || b.order - a.order);
  const elements = cards.map(({ element }) => element);
  if (elements.every((element, index) => results.children[index] === element)) return;
  const at = elements.findIndex((element) => element.contains(document.activeElement));
  if (at < 0) return results.replaceChildren(...elements);
  elements[at].before(...elements.slice(0, at));
  elements[at].after(...elements.slice(at + 1));
}

function drawSummary() {
  const photos = photosOf(cards);
  const count = (test) => photos.filter(test).length;
  const states = { waiting: count((p) => p.waiting), failed: count((p) => p.problem), edited: count((p) => p.edited) };
  const parts = Object.entries(states).flatMap(([state, number]) => (number ? `${number} ${state}` : []));
  byId("count").textContent = [`${photos.length} photo${photos.length === 1 ? "" : "s"}`, ...parts].join(", ");
  byId("retry").hidden = !states.failed;
  byId("tools").hidden = !photos.length;
  byId("hint").hidden = !photos.some(({ result }) => result?.pieces.some(({ shade }) => shade));
  document.querySelector("header").classList.toggle("compact", photos.length > 0);
}

function refresh() {
  drawSummary();
  work();
}

function redraw() {
  cards.forEach((card) => card.draw());
  refresh();
}

/** Another photo of the same name becomes `dog (2).jpg`, or else a download would mix up their captions. */
function freeName(name, taken) {
  let free = name;
  for (let number = 2; taken.has(free); number++) free = name.replace(/(\.[^./]*)?$/, ` (${number})$1`);
  taken.add(free);
  return free;
}

function add(found) {
  if (!found.length) return say("There are no photos in that.");
  const known = new Map(cards.map((card) => [card.photo.stamp, card]));
  const names = new Set(photosOf(cards).map(({ name }) => name));
  const top = photosOf(cards).reduce((most, { order }) => Math.max(most, order), 0) + found.length;
  const added = found.map(({ name, file }, index) => {
    const stamp = `${name} ${file?.size} ${file?.lastModified}`;
    const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
    const card = known.get(stamp) ?? newCard(new Photo({ id, order: top - index, name: freeName(name, names), stamp }));
    card.photo.attach(file);
    card.photo.problem = "";
    return card;
  });
  const again = added.filter(({ photo }) => known.has(photo.stamp)).length;
  if (again) say(`${again} of these ${again === 1 ? "is" : "are"} here already.`);
  insert(added);
}

function insert(added) {
  cards = [...new Set([...added, ...cards])];
  arrange();
  redraw();
  added[0].reveal();
  storage.guard(keep(added));
}

async function keep(added) {
  await Photo.save(photosOf(added));
  for (const { photo, element } of added) {
    if (element.isConnected) await photo.keepFile();
    if (!element.isConnected) storage.forget([photo.id]);
  }
}

async function remove(removed) {
  const photos = photosOf(removed);
  const edits = photos.map(({ edit }) => edit);
  const at = cards.indexOf(removed[0]);
  removed.forEach(({ element }) => element.remove());
  cards = cards.filter(({ element }) => element.isConnected);
  refresh();
  ((cards[at] ?? cards.at(-1))?.part(".edit") ?? byId("files")).focus({ preventScroll: true });

  const holding = Promise.all(photos.map((photo) => photo.holdFile()));
  await storage.guard(holding.then(() => storage.forget(photos.map(({ id }) => id))));
  photos.forEach((photo) => photo.setEdit(null));
  say(`Removed ${photos.length === 1 ? photos[0].name : `${photos.length} photos`}.`, () => {
    photos.forEach((photo, index) => photo.setEdit(edits[index]));
    insert(removed);
  });
}

// ---- Captioning

async function work() {
  if (working || (offline.hidden && !cards.some(({ photo }) => photo.waiting))) return;
  working = true;
  clearTimeout(nextTry);
  const done = [];
  if (await reachable()) {
    for (let card; offline.hidden && (card = cards.find(({ photo }) => photo.waiting)); done.push(card)) {
      await caption(card);
    }
  }
  working = false;
  if (!offline.hidden) nextTry = setTimeout(work, 1000 * SECONDS_BETWEEN_TRIES);
  if (doubtful.checked && done.length) {
    arrange();
    if (done.length === 1) done[0].reveal();
  }
}

/** Ask the server for its models, and show or hide the one notice that it cannot be reached. */
async function reachable() {
  const names = await server.models().catch(() => null);
  if (names) offerModels(names);
  if (offline.hidden !== Boolean(names)) {
    offline.hidden = Boolean(names);
    redraw();
  }
  return offline.hidden;
}

/** A failure never takes away the caption that the card has. */
async function caption(card) {
  const { photo, element } = card;
  const { changedAt } = Photo;
  const model = settings.model.value;
  try {
    photo.result = { ...(await server.card(await photo.bytes(), settings)), changedAt };
    if (element.isConnected) Photo.save([photo]);
    announce(`${photo.name}: ${photo.caption}`);
  } catch (error) {
    // If the server is down, or came back with other models, the photo is not at fault and goes on waiting.
    if ((await reachable()) && settings.model.value === model) {
      photo.problem = error.message;
      announce(`${photo.name}: ${photo.problem}`);
    }
  }
  card.draw();
  drawSummary();
}

function retryFailed() {
  for (const photo of photosOf(cards)) photo.problem = "";
  redraw();
}

function captionAgain() {
  Photo.askForNewCaptions();
  retryFailed();
}

// ---- Events

const restoring = storage.loadCards().then((saved) => {
  cards = saved.map((record) => newCard(new Photo(record)));
  restoreSettings({ hasCards: cards.length > 0 });
  doubtful.checked = storage.recall("doubtful") ?? false;
  arrange();
  refresh();
});

async function receive(finding) {
  await restoring;
  try {
    add(await finding);
  } catch {
    say("That folder cannot be read. Try Choose a folder.");
  }
}

for (const [id, read] of Object.entries({ files: loose, folder: chosenFolder })) {
  byId(id).addEventListener("change", ({ target }) => {
    receive(read(target.files));
    target.value = "";
  });
}
document.addEventListener("paste", ({ clipboardData, target }) => {
  if (clipboardData.files.length && target.localName !== "textarea") receive(loose(clipboardData.files));
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (event.target.localName === "textarea" && !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") receive(dropped(event.dataTransfer));
  });
}

settings.addEventListener("change", captionAgain);
byId("again").addEventListener("click", captionAgain);
byId("retry").addEventListener("click", retryFailed);
byId("clear").addEventListener("click", () => remove(cards));
byId("copy-all").addEventListener("click", () => copyAll(cards));
offline.querySelector("button").addEventListener("click", work);
doubtful.addEventListener("change", () => {
  storage.remember("doubtful", doubtful.checked);
  arrange();
});
document.addEventListener("click", async ({ target }) => {
  if (target.closest("#downloads summary")) return;
  byId("downloads").open = false;
  const { kind, name } = target.closest("#downloads button")?.dataset ?? {};
  if (kind && !(await download(cards, kind, name))) reachable().then(work);
});

// An edit in another tab shows here too.
addEventListener("storage", ({ key }) => {
  const card = cards.find(({ photo }) => key === `edit ${photo.id}`);
  card?.photo.loadEdit();
  card?.draw();
});
