// One tracker's view of the targets, and the session behind it.

import { Session } from "./keepsight.js";

const TITLES = { "fssl-ct": "FSSL-CT", "sparse-pf": "Sparse-PF" };
export const HISTORY = 150; // frames whose timing is kept

export class Lane {
  /** Each target by its id, as in a result. One that the server has yet to see is "ready". */
  targets = new Map();
  /** `{roundTrip, decode, track}` of recent frames, in milliseconds. */
  timings = [];
  #edits = {};
  #session = null;

  constructor(tracker, preset) {
    this.tracker = tracker;
    this.preset = preset;
    this.title = TITLES[tracker];
  }

  /** Add or correct a target, or remove it when `box` is null. */
  edit(id, box) {
    if (box) this.targets.set(id, { id, box, status: "ready", confidence: 0 });
    else this.targets.delete(id);
    this.#edits[id] = box && toArray(box);
    if (!this.targets.size) this.disconnect();
  }

  /** Give the server the edits made on this frame. With no session, start one from the boxes. */
  async begin(frame, apiKey) {
    if (!this.targets.size) return;
    if (!this.#session?.connected) {
      this.disconnect();
      const boxes = Object.fromEntries([...this.targets].map(([id, { box }]) => [id, toArray(box)]));
      const { tracker, preset } = this;
      this.#session = await Session.open(frame.picture, boxes, { tracker, preset, apiKey });
    } else {
      // The server refuses to remove a target that it never had.
      const known = new Set(this.#session.latest.targets.map(({ id }) => id));
      const edits = Object.entries(this.#edits).filter(([id, box]) => box || known.has(id));
      if (edits.length) await this.#session.update(frame.picture, { set: Object.fromEntries(edits) });
    }
    this.#edits = {};
  }

  async track(frame, elapsed) {
    if (!this.#session) return;
    const start = performance.now();
    const { timing } = await this.#session.update(frame.picture, { elapsed });
    const roundTrip = performance.now() - start;
    this.timings.push({ roundTrip, decode: timing.decode_ms, track: timing.track_ms });
    this.timings = this.timings.slice(-HISTORY);
  }

  /** Take up the server's latest boxes, once their frame is the one on show. */
  accept() {
    if (this.#session) this.targets = new Map(this.#session.latest.targets.map((target) => [target.id, target]));
  }

  disconnect() {
    this.#session?.close();
    this.#session = null;
  }
}

const toArray = ({ x, y, width, height }) => [x, y, width, height];
