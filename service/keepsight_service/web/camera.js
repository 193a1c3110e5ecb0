// The webcam: a source, as player.js describes them, that gives its newest picture.

import { sleep } from "./dom.js";
import { frames } from "./keepsight.js";

const FIRST_PICTURE_MS = 15_000;
const PROBLEMS = {
  NotAllowedError: "The browser may not use the camera. Allow it in the site's settings and try again.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera did not start. Another program may be using it.",
};
const STOPPED = "The camera has stopped or was unplugged. The boxes so far can still be downloaded.";

export class Camera {
  kind = "camera";
  live = true;
  #video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
  #frames = frames(this.#video);
  #kept = new Map();
  #number = -1;
  #start;

  static async open() {
    if (!navigator.mediaDevices) throw new Error("Browsers offer the camera only to pages on localhost or HTTPS.");
    const camera = new Camera();
    const video = { width: 1280, height: 720, facingMode: "environment" };
    camera.#video.srcObject = await navigator.mediaDevices.getUserMedia({ video }).catch((error) => {
      throw new Error(PROBLEMS[error.name] ?? `The camera did not start: ${error.message}`);
    });
    const first = camera.#video.play().then(() => camera.#capture()).then(() => true, () => false);
    if (await Promise.race([first, sleep(FIRST_PICTURE_MS)])) return camera;
    camera.close();
    throw new Error("The camera gives no picture. Another program may be using it.");
  }

  /** Only the newest frame and those that were retained can be read. */
  async read(number) {
    const frame = this.#kept.get(number);
    return { ...frame, picture: await createImageBitmap(frame.picture) };
  }

  async after(number) {
    // A picture that was never shown, as while the server is away, is not needed again.
    if (this.#number !== number) this.#forget(this.#number);
    await this.#capture();
    return this.read(this.#number);
  }

  retain(numbers) {
    for (const number of this.#kept.keys()) if (!numbers.has(number)) this.#forget(number);
  }

  close() {
    for (const track of this.#video.srcObject.getTracks()) track.stop();
    this.retain(new Set());
  }

  #forget(number) {
    this.#kept.get(number)?.picture.close();
    this.#kept.delete(number);
  }

  async #capture() {
    const { value, done } = await this.#frames.next().catch(() => ({ done: true }));
    if (done) throw new Error(STOPPED);
    const picture = await createImageBitmap(this.#video);
    this.#start ??= value.timestamp;
    this.#number += value.elapsed;
    this.#kept.set(this.#number, { picture, time: value.timestamp - this.#start, number: this.#number });
  }
}
