// A photo's card: its caption, the editor, the alternatives, and the light that shows where a word looked.

import { announce, copy, say } from "./app-notices.js";

const template = document.getElementById("card").content.firstElementChild;
const offline = document.getElementById("offline");
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

export class Card {
  element = template.cloneNode(true);
  #shades = new WeakMap(); // of each word's element
  #drawn = {}; // the result and the edit that the card shows
  #editBefore = null; // what Escape goes back to

  /** `changed` is called when the photo's caption or state has changed, and `remove` to take the card away. */
  constructor(photo, { changed, remove }) {
    Object.assign(this, { photo, changed });
    Object.assign(this.part(".name"), { textContent: photo.name, title: photo.name });
    this.element.setAttribute("aria-label", photo.name);
    this.part(".edit").onclick = () => this.#openEditor();
    this.part(".copy").onclick = () => this.#copy();
    this.part(".revert").onclick = () => this.#choose(null);
    this.part(".remove").onclick = () => remove(this);
    this.part(".retry").onclick = () => {
      photo.problem = "";
      this.#update();
      this.part(".edit").focus();
    };
    this.#wireEditor();
    this.#wireLight();
    this.draw();
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  /** Whether a new caption is on its way. While the server is down none is, and the old one stands. */
  get busy() {
    return this.photo.waiting && offline.hidden;
  }

  /** Whether it has a caption to copy or download. */
  get ready() {
    return this.photo.caption !== "" && (this.photo.edited || !this.busy);
  }

  reveal() {
    this.element.style.contentVisibility = "visible"; // Firefox cannot scroll to a part that it has not laid out
    this.part(".frame").scrollIntoView({ block: "nearest" });
  }

  draw() {
    const { result, edit, edited, problem, caption } = this.photo;
    const editing = !this.part("textarea").hidden;
    if (result !== this.#drawn.result || edit !== this.#drawn.edit) this.#drawResult();
    this.element.setAttribute("aria-busy", this.busy);
    this.part(".copy").disabled = !this.ready;
    this.#show(".frame span", !result, problem ? "No caption" : this.busy ? "Looking…" : "Waiting for the server");
    this.#show(".badge", edited || result, edited ? "Edited" : `Confidence ${result?.confidence.toFixed(2)}`);
    this.#show(".problem", problem, result ? `No new caption. ${problem}` : problem);
    this.#show(".caption", caption && !editing);
    this.#show(".retry", problem);
    this.#show(".revert", edited && result);
  }

  #show(selector, shown, text = null) {
    const part = this.part(selector);
    part.hidden = !shown;
    if (text !== null) part.textContent = shown ? text : "";
  }

  #drawResult() {
    const { result, edit, edited, caption, name } = this.photo;
    if (result && result !== this.#drawn.result) {
      Object.assign(this.part("img"), { src: result.photo.url, alt: name, hidden: false });
      this.part(".light").setAttribute("viewBox", `0 0 ${result.photo.width} ${result.photo.height}`);
    }
    this.#drawn = { result, edit };
    const pieces = edited || !result ? [{ text: caption }] : result.pieces;
    this.part(".caption").replaceChildren(...pieces.map((piece) => this.#word(piece)));
    this.#light(null);

    const others = (result?.alternatives ?? []).filter((text) => text !== caption);
    this.part("ul").replaceChildren(...others.map((text) => this.#alternative(text)));
    this.#show(".heading", others.length);
  }

  #word({ text, shade }) {
    if (!shade) return text;
    const word = make("span", { className: "word", tabIndex: 0, textContent: text });
    this.#shades.set(word, shade);
    return word;
  }

  #alternative(text) {
    const item = make("li");
    const onclick = () => this.#choose(text);
    item.append(make("button", { type: "button", dir: "auto", title: "Use this caption", textContent: text, onclick }));
    return item;
  }

  #update() {
    this.draw();
    this.changed();
  }

  #setEdit(text) {
    this.photo.setEdit(text);
    this.#update();
  }

  #choose(text) {
    const { edit, edited } = this.photo;
    this.#setEdit(text);
    this.part(".edit").focus();
    if (edited) say("Your edit was replaced.", () => this.#setEdit(edit));
    else announce(text);
  }

  async #copy() {
    if (!(await copy(this.photo.caption))) return;
    const button = this.part(".copy");
    button.textContent = "Copied";
    announce("Copied");
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  #openEditor() {
    const editor = this.part("textarea");
    this.#editBefore = this.photo.edit;
    Object.assign(editor, { value: this.photo.caption, hidden: false });
    this.draw();
    editor.focus();
  }

  /** Every keystroke is saved, so there is no way to leave the editor that loses text, except Escape. */
  #wireEditor() {
    const editor = this.part("textarea");
    editor.oninput = () => this.#setEdit(editor.value.replace(/\s+/g, " ").trim() || this.#editBefore);
    editor.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Escape") this.#setEdit(this.#editBefore);
      this.part(".edit").focus();
    };
    editor.onblur = () => {
      if (document.activeElement === editor) return; // the user went to another window
      editor.hidden = true;
      this.draw();
    };
  }

  /** The light goes to whichever moved last, the pointer or the focus. */
  #wireLight() {
    const caption = this.part(".caption");
    const focused = () => caption.querySelector(".word:focus");
    caption.addEventListener("focusin", ({ target }) => this.#light(target));
    caption.addEventListener("focusout", () => this.#light(null));
    caption.onpointermove = ({ target }) => this.#light(target.closest(".word") ?? focused());
    caption.onpointerleave = () => this.#light(focused());
  }

  #light(word) {
    const lit = this.part(".word.lit");
    if (word && word === lit) return;
    lit?.classList.remove("lit");
    word?.classList.add("lit");
    if (word) this.part(".light image").setAttribute("href", this.#shades.get(word));
    this.part(".light").classList.toggle("on", Boolean(word));
  }
}
