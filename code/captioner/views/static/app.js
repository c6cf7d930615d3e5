// The server draws each card. This sends it the photos one at a time, and again when a setting changes.

const byId = (id) => document.getElementById(id);
const [chooser, settings, results, status] = ["files", "settings", "results", "status"].map(byId);
const SAMPLING = ["sample", "minds-eye"];

let photos = []; // each { file, card, stale }
let working = false;

function placeholder(file, problem) {
  const card = byId("waiting").content.firstElementChild.cloneNode(true);
  card.querySelector(".name").textContent = file.name;
  if (problem) {
    card.removeAttribute("aria-busy");
    card.querySelector(".frame span").textContent = "No caption";
    card.querySelector(".problem").textContent = problem;
  }
  return card;
}

async function fetchCard(file) {
  if (file.size > Number(chooser.dataset.limit)) return placeholder(file, chooser.dataset.tooLarge);
  const body = new FormData(settings);
  body.append("image", file);
  try {
    const response = await fetch("card", { method: "POST", body });
    if (!response.ok) return placeholder(file, (await response.json()).error);
    return new DOMParser().parseFromString(await response.text(), "text/html").querySelector(".card");
  } catch {
    return placeholder(file, "It could not be sent. Is it a file, and is the server still running?");
  }
}

async function work() {
  byId("clear").hidden = !photos.length;
  if (working) return;
  working = true;
  for (let photo; (photo = photos.find(({ stale }) => stale)); ) {
    photo.stale = false;
    const card = await fetchCard(photo.file);
    if (photo.stale) continue; // a setting changed in the meantime
    photo.card.replaceWith(card);
    photo.card = card;
    status.textContent = `${photo.file.name}: ${card.querySelector(".caption, .problem").textContent}`;
  }
  working = false;
}

function add(files) {
  const added = [...files].map((file) => ({ file, card: placeholder(file), stale: true }));
  results.prepend(...added.map(({ card }) => card));
  photos = [...added, ...photos];
  work();
}

async function copy(button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(button.dataset.caption);
  } else {
    // Plain HTTP from another machine has no clipboard API.
    getSelection().selectAllChildren(button.closest(".card").querySelector(".caption"));
    document.execCommand("copy");
  }
  button.textContent = status.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

chooser.addEventListener("change", () => {
  add(chooser.files);
  chooser.value = "";
});
document.addEventListener("paste", (event) => add(event.clipboardData.files));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") add(event.dataTransfer.files);
  });
}

settings.addEventListener("input", () => {
  byId("warmth").hidden = !SAMPLING.includes(settings.decode.value);
  settings.querySelector("output").value = Number(settings.temperature.value).toFixed(1);
});
settings.addEventListener("change", () => {
  for (const photo of photos) {
    photo.stale = true;
    photo.card.setAttribute("aria-busy", "true");
  }
  work();
});
byId("clear").addEventListener("click", () => {
  photos = [];
  results.replaceChildren();
  chooser.focus();
  work();
});
results.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target));
