// Where frames come from. A frame is `{picture, time, number}`: an ImageBitmap, seconds from the
// start, and a count that rises by more than one where frames were skipped.
//
// Each source has `current()` and `next()`, which give a frame; `play()`, `pause()` and `close()`;
// and `duration`. `next()` gives null at a pause or at the end.

import { drawSample } from "./sample.js";

const SAMPLE_FPS = 30;

export class Sample {
  duration = Infinity;
  #number = 0;
  #due = 0;

  current() {
    const time = this.#number / SAMPLE_FPS;
    return { picture: drawSample(time), time, number: this.#number };
  }

  async next() {
    this.#due = Math.max(this.#due + 1000 / SAMPLE_FPS, performance.now());
    await new Promise((resolve) => setTimeout(resolve, this.#due - performance.now()));
    this.#number += 1;
    return this.current();
  }

  play() {}
  pause() {}
  close() {}
}

/** Frames as a video element presents them, in real time. */
class Playback {
  video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
  presented = { mediaTime: 0, presentedFrames: 1 };

  async current() {
    const { mediaTime, presentedFrames } = this.presented;
    return { picture: await createImageBitmap(this.video), time: mediaTime, number: presentedFrames - 1 };
  }

  async next() {
    return !this.video.paused && (await this.presentation("pause")) ? this.current() : null;
  }

  /** Wait for the next picture. False if the video fires the event `instead` first. */
  presentation(instead) {
    const { video } = this;
    const settled = new AbortController();
    return new Promise((resolve, reject) => {
      const request = video.requestVideoFrameCallback((_, metadata) => {
        this.presented = metadata;
        resolve(true);
      });
      const fail = () => reject(new Error("This browser cannot play that file. Try an MP4 (H.264) or WebM video."));
      const { signal } = settled;
      signal.onabort = () => video.cancelVideoFrameCallback(request);
      video.addEventListener(instead, () => resolve(false), { signal });
      video.addEventListener("error", fail, { signal });
      // Sound alone, or sound with pictures in a format that the browser lacks.
      video.addEventListener("loadeddata", () => video.videoWidth || fail(), { signal });
    }).finally(() => settled.abort());
  }

  async play() {
    await this.video.play().catch((error) => {
      if (error.name !== "AbortError") throw error; // paused again before it started
    });
  }

  pause() {
    this.video.pause();
  }
}

export class VideoFile extends Playback {
  static async open(file) {
    const source = new VideoFile();
    source.video.preload = "auto";
    source.video.src = URL.createObjectURL(file);
    try {
      await source.presentation("abort");
    } catch (error) {
      source.close();
      throw error;
    }
    return source;
  }

  get duration() {
    return this.video.duration;
  }

  get ended() {
    return this.video.ended;
  }

  async seek(seconds) {
    const presented = this.presentation("abort");
    this.video.currentTime = seconds;
    // A seek within the picture on show may present nothing new.
    this.presented = { mediaTime: seconds, presentedFrames: this.presented.presentedFrames + 1 };
    await Promise.race([presented, new Promise((resolve) => {
      this.video.addEventListener("seeked", () => setTimeout(resolve, 200), { once: true });
    })]);
  }

  close() {
    URL.revokeObjectURL(this.video.src);
  }
}

const CAMERA_PROBLEMS = {
  NotAllowedError: "The browser may not use the camera. Allow it in the site's settings and try again.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera did not start. Another program may be using it.",
};

export class Webcam extends Playback {
  duration = Infinity;

  static async open() {
    if (!navigator.mediaDevices) {
      throw new Error("Browsers offer the camera only to pages on localhost or HTTPS.");
    }
    const source = new Webcam();
    const video = { width: 1280, height: 720, facingMode: "environment" };
    source.video.srcObject = await navigator.mediaDevices.getUserMedia({ video }).catch((error) => {
      throw new Error(CAMERA_PROBLEMS[error.name] ?? `The camera did not start: ${error.message}`);
    });
    // An unplugged camera presents no more pictures, and would be waited on for ever.
    source.video.srcObject.getVideoTracks()[0].onended = () => source.pause();
    await Promise.all([source.presentation("abort"), source.play()]);
    return source;
  }

  close() {
    for (const track of this.video.srcObject.getTracks()) track.stop();
  }
}
