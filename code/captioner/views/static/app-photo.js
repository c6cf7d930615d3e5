// One photo of the set: what the model said, what the user wrote, and the file itself.

import { rules } from "./app-server.js";
import * as storage from "./app-storage.js";

const UNREADABLE = "The file cannot be read. It may have been moved or renamed. Add it again.";

export class Photo {
  static changedAt = storage.recall("changedAt") ?? 0; // when the user last asked for new captions

  problem = ""; // why the last request failed
  #file = null; // held here until the browser's storage has a copy

  /** `stamp` tells a photo that is added again from another of the same name. `result` is the server's card. */
  constructor({ id, order, name, stamp, result = null }) {
    Object.assign(this, { id, order, name, stamp, result });
    this.loadEdit();
  }

  static askForNewCaptions() {
    Photo.changedAt = Date.now();
    storage.remember("changedAt", Photo.changedAt);
  }

  static save(photos) {
    return storage.saveCards(photos.map(({ id, order, name, stamp, result }) => ({ id, order, name, stamp, result })));
  }

  get edited() {
    return this.edit !== null;
  }

  get caption() {
    return this.edit ?? this.result?.caption ?? "";
  }

  /** Whether the server has yet to be asked. An edited caption waits for no setting. */
  get waiting() {
    return !this.problem && (!this.result || (!this.edited && this.result.changedAt < Photo.changedAt));
  }

  /** Lowest for what most needs a look: no caption at all, then the model's doubts. Edits come last. */
  get trust() {
    return this.edited ? 2 : (this.result?.confidence ?? -1);
  }

  loadEdit() {
    this.edit = storage.recall(`edit ${this.id}`);
  }

  /** Null goes back to the model's caption. */
  setEdit(text) {
    this.edit = text;
    storage.remember(`edit ${this.id}`, text);
  }

  attach(file) {
    this.#file = file;
  }

  /** Keep a copy of the bytes, so that the file may be renamed or deleted. */
  async keepFile() {
    const copy = await this.bytes().catch(() => null);
    if (copy) this.#file = (await storage.saveFile(this.id, copy)) ? null : copy;
  }

  /** Take the file out of storage's hands, so that a removal can be undone. */
  async holdFile() {
    this.#file ??= await storage.loadFile(this.id);
  }

  async bytes() {
    const file = this.#file ?? (await storage.loadFile(this.id));
    if (file?.size > rules.limit) throw new Error(rules.tooLarge);
    try {
      return new Blob([await file.arrayBuffer()]);
    } catch {
      throw new Error(UNREADABLE);
    }
  }
}
