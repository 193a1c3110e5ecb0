// A video file: a source, as player.js describes them, that gives every frame under its own number.

import { indexFrames } from "./frame-index.js";
import { FrameReader } from "./frame-reader.js";

const KEY_FRAMES_TRIED = 3; // after damage

export class VideoFile {
  kind = "file";
  #reader;
  #index;

  static async open(file) {
    const source = new VideoFile();
    const reader = (source.#reader = new FrameReader(file));
    try {
      if (!(await reader.load())) throw new Error("This browser cannot play that file. Try an MP4 (H.264) or WebM video.");
      source.#index = await indexFrames(file);
      reader.useTimes(source.#index.times);
    } catch (error) {
      reader.close();
      throw error;
    }
    return source;
  }

  get count() {
    return this.#index.times.length;
  }

  get truncated() {
    return this.#index.truncated;
  }

  timeOf(number) {
    return this.#index.times[number];
  }

  async read(number, { onward = false } = {}) {
    return (await this.#tryToRead(number, onward)) ?? this.#fail(number);
  }

  /** Past damage, this is the key frame from which the browser can decode again. */
  async after(number) {
    const next = await this.#tryToRead(number + 1, true);
    if (next) return next;
    for (const key of this.#index.keys.filter((key) => key > number + 1).slice(0, KEY_FRAMES_TRIED)) {
      const frame = await this.#tryToRead(key, true);
      if (frame) return frame;
    }
    return this.#fail(number + 1);
  }

  close() {
    this.#reader.close();
  }

  async #tryToRead(number, onward) {
    const picture = await this.#reader.read(number, onward);
    return picture && { picture, time: this.timeOf(number), number };
  }

  #fail(number) {
    const cause = this.truncated ? "the end of the file is missing" : "the file is damaged there, or was moved";
    throw new Error(`Frame ${number} cannot be shown: ${cause}.`);
  }
}
