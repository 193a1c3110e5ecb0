// Gets exactly the frames asked for out of a video element, which by itself keeps time and drops
// frames. (WebCodecs would be simpler, but a page from a plain HTTP host may not use it.)
//
// A seek decodes from the last key frame, which is too slow to do for each frame. So the element
// plays a little ahead of the reader, every picture that it presents is kept under its time, and
// only one that it dropped is sought.

const AHEAD = 6; // frames
const SLOWEST = 0.1; // playback rate
const DISPLAY_HZ = 60;
const PATIENCE_MS = { decoding: 30_000, presenting: 1500 };
const ATTEMPTS = 3;

export class FrameReader {
  #video = Object.assign(document.createElement("video"), { muted: true, playsInline: true, preload: "auto" });
  #canvas = new OffscreenCanvas(1, 1);
  #times = [0];
  #start; // the element's time for the first frame
  #fastest = 1;
  #pictures = new Map(); // by time, since two frames may share one
  #presented = -1;
  #wanted = 0;
  #onward = false;
  #closed = false;
  #turn = Promise.resolve();
  #wake = () => {};

  constructor(file) {
    this.#video.src = URL.createObjectURL(file);
    for (const type of ["loadeddata", "seeked", "ended", "error"]) this.#video.addEventListener(type, () => this.#wake());
    const watch = (_, metadata) => {
      if (metadata) this.#onPresented(metadata);
      if (!this.#closed) this.#video.requestVideoFrameCallback(watch);
    };
    watch();
  }

  /** Whether the browser can show the file's first picture. */
  async load() {
    const video = this.#video;
    const shows = () => this.#presented >= 0 && this.#ready;
    this.#presented = -1;
    video.load();
    // No width means sound alone, or pictures in a format that the browser lacks.
    await this.#until(() => shows() || (video.readyState && !video.videoWidth), PATIENCE_MS.decoding);
    if (shows()) this.#keep();
    return shows();
  }

  /** Each frame's time in seconds, in order. */
  useTimes(times) {
    this.#times = times.map((time) => time - times[0]);
    const interval = this.#times.at(-1) / (times.length - 1) || 1;
    this.#fastest = Math.max(SLOWEST, Math.min(1, DISPLAY_HZ * interval));
    this.#setRate(this.#fastest);
  }

  /** A frame's picture, or null if the browser cannot decode it. */
  read(number, onward) {
    const picture = this.#turn.then(() => this.#read(number, onward));
    this.#turn = picture.catch(() => {});
    return picture;
  }

  close() {
    this.#closed = true;
    URL.revokeObjectURL(this.#video.src);
    this.#video.removeAttribute("src");
    this.#video.load();
    this.#forget(() => true);
  }

  get #ready() {
    const video = this.#video;
    return video.readyState >= video.HAVE_CURRENT_DATA && !video.seeking && !video.error;
  }

  get #found() {
    return this.#pictures.get(this.#times[this.#wanted]);
  }

  /** Whether playing on will soon bring the wanted frame. */
  get #approaching() {
    return this.#presented < this.#wanted && this.#wanted - this.#presented <= AHEAD && !this.#video.ended;
  }

  async #read(number, onward) {
    [this.#wanted, this.#onward] = [number, onward];
    this.#forget((time) => {
      const each = this.#numberAt(time);
      return each !== this.#presented && (each < number - 2 || each > number + 2 * AHEAD);
    });
    if (onward && !this.#found && this.#approaching) {
      await this.#playOn();
      if (!this.#found) this.#setRate(0.7 * this.#video.playbackRate);
    }
    // A seek can land a frame off where the rate varies: then start earlier, and creep up.
    for (let back = 0; back < ATTEMPTS && !this.#found && !this.#closed; back++) {
      if (this.#video.error && !(await this.load())) break;
      await this.#seek(Math.max(0, number - back));
      if (this.#found || !this.#approaching) continue;
      this.#setRate(SLOWEST);
      await this.#playOn();
    }
    if (onward) this.#setRate(1.02 * this.#video.playbackRate);
    this.#readAhead();
    return this.#found ? createImageBitmap(this.#found) : null;
  }

  async #playOn() {
    this.#play();
    await this.#until(() => !this.#approaching, PATIENCE_MS.presenting);
  }

  async #seek(number) {
    const video = this.#video;
    const [time, next = time + 0.002] = this.#times.slice(number, number + 2);
    video.pause();
    video.currentTime = this.#start + (time + next) / 2;
    await this.#until(() => this.#ready, PATIENCE_MS.decoding);
    await this.#until(() => this.#found || this.#presented === number, PATIENCE_MS.presenting);
    if (this.#presented === number) this.#keep();
  }

  #readAhead() {
    const lead = this.#presented - this.#wanted;
    if (this.#onward && Math.abs(lead) < AHEAD) return this.#play();
    // Stopping and starting drops frames, so it is better to go no faster than the reader.
    if (this.#onward && !this.#video.paused) this.#setRate(0.8 * this.#video.playbackRate);
    this.#video.pause();
  }

  #play() {
    // A refusal to play shows as a frame that does not come, and is then sought.
    if (this.#video.paused && !this.#video.ended) this.#video.play().catch(() => {});
  }

  #setRate(rate) {
    this.#video.playbackRate = Math.max(SLOWEST, Math.min(rate, this.#fastest));
  }

  #onPresented({ mediaTime }) {
    this.#start ??= mediaTime;
    this.#presented = this.#numberAt(mediaTime - this.#start);
    this.#keep();
    if (this.#presented - this.#wanted >= AHEAD) this.#readAhead();
    this.#wake();
  }

  /** Keep the picture that was presented last. After a load or a seek, that can be before it may be read. */
  #keep() {
    const [video, time] = [this.#video, this.#times[this.#presented]];
    if (this.#pictures.has(time) || !this.#ready) return;
    Object.assign(this.#canvas, { width: video.videoWidth, height: video.videoHeight });
    this.#canvas.getContext("2d", { alpha: false }).drawImage(video, 0, 0);
    if (!this.#movedOn()) this.#pictures.set(time, this.#canvas.transferToImageBitmap());
  }

  /** Pictures change on another thread, so the one just drawn may be newer than the one announced. */
  #movedOn() {
    if (!globalThis.VideoFrame) return false;
    const frame = new VideoFrame(this.#video);
    const { timestamp } = frame;
    frame.close();
    return this.#numberAt(timestamp / 1e6 - this.#start) > this.#presented;
  }

  /** The frame nearest in time, by bisection. Of frames that share a time, the last. */
  #numberAt(time) {
    const times = this.#times;
    let [low, high] = [0, times.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (time + 1e-5 < (times[middle] + times[middle + 1]) / 2) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  #forget(unwanted) {
    for (const [time, picture] of this.#pictures) {
      if (!unwanted(time)) continue;
      picture.close();
      this.#pictures.delete(time);
    }
  }

  /** Wait for a condition, an error or the end of patience. A hidden tab presents nothing, so it waits on. */
  async #until(condition, patience) {
    let deadline = performance.now() + patience;
    while (!condition() && !this.#video.error && !this.#closed && performance.now() < deadline) {
      await new Promise((resolve) => setTimeout((this.#wake = resolve), 50));
      if (document.hidden) deadline = performance.now() + patience;
    }
  }
}
