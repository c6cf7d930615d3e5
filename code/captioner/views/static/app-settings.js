// The model, the decoding method and the temperature. They are remembered from one visit to the next.

import { say } from "./app-notices.js";
import { rules } from "./app-server.js";
import { recall, remember } from "./app-storage.js";

export const settings = document.getElementById("settings");
const { model, decode, temperature } = settings.elements;

const offered = (select) => [...select.options].map(({ value }) => value);
const save = () => remember("settings", Object.fromEntries(new FormData(settings)));

function draw() {
  settings.querySelector("#picker span").textContent = model.value;
  document.getElementById("warmth").hidden = !rules.withTemperature.includes(decode.value);
  document.getElementById("explanation").textContent = decode.selectedOptions[0].dataset.explanation;
  settings.querySelector("output").value = Number(temperature.value).toFixed(1);
}

function chooseModel(name) {
  if (offered(model).includes(name)) model.value = name;
  else say(`The server now runs ${model.value}. Captions stay as they are until you choose Caption again.`);
}

/** The server may have been started again with other models. */
export function offerModels(names) {
  if (String(names) === String(offered(model))) return;
  const chosen = model.value;
  model.replaceChildren(...names.map((name) => new Option(name, name)));
  model.closest(".field").hidden = names.length === 1;
  chooseModel(chosen);
  save();
  draw();
}

export function restoreSettings({ hasCards }) {
  const saved = recall("settings");
  if (saved) {
    if (offered(decode).includes(saved.decode)) decode.value = saved.decode;
    temperature.value = saved.temperature;
    if (hasCards || offered(model).includes(saved.model)) chooseModel(saved.model);
  }
  save();
  draw();
}

settings.addEventListener("input", draw);
settings.addEventListener("change", save);
