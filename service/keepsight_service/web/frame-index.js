// Lists a file's frames from its container, without decoding them. A video element tells only the
// time of a picture, and this turns that into the number that `keepsight track` gives it.

import { matroskaFrames } from "./matroska.js";
import { mp4Frames } from "./mp4.js";

const MATROSKA = 0x1a45dfa3;
const WINDOW = 1 << 20; // bytes

/** `{times, keys, truncated}`: seconds from the start of the earliest track, and the numbers of the key frames. */
export async function indexFrames(file) {
  const bytes = new Bytes(file);
  const list = (await bytes.view(0, 4)).getUint32(0) === MATROSKA ? matroskaFrames : mp4Frames;
  const { frames, start, truncated } = await list(bytes).catch((error) => {
    if (error instanceof RangeError || error instanceof TypeError) return { frames: [] }; // a part is short or missing
    throw error;
  });
  if (!frames.length) throw new Error("The frames of that file cannot be counted. Try an MP4, MOV, WebM or MKV video.");
  frames.sort((a, b) => a.time - b.time);
  return {
    times: frames.map(({ time }) => time - Math.min(start, frames[0].time)),
    keys: frames.flatMap(({ key }, number) => (key ? [number] : [])),
    truncated,
  };
}

/** A file that is read a window at a time, since it may be larger than memory. */
class Bytes {
  #file;
  #start = 0;
  #buffer = new ArrayBuffer(0);

  constructor(file) {
    this.#file = file;
    this.size = file.size;
  }

  /** Shorter than `length` at the end of the file. */
  async view(start, length) {
    const end = Math.min(start + length, this.size);
    if (start < this.#start || end > this.#start + this.#buffer.byteLength) {
      this.#buffer = await this.#file.slice(start, Math.max(end, start + WINDOW)).arrayBuffer();
      this.#start = start;
    }
    return new DataView(this.#buffer, start - this.#start, end - start);
  }
}
