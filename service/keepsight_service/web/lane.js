// One tracker's session on the server. The record is the truth and the session only a cache of it:
// whenever it does not stand where it is needed, it is rebuilt.

import { overlap, toArray } from "./boxes.js";
import { Session } from "./keepsight.js";
import { isTracking } from "./track.js";

export const HISTORY = 150; // frames whose timing is kept
const SAME_OBJECT = 0.5; // intersection over union

export class Lane {
  /** `{roundTrip, decode, track}` of recent frames, in milliseconds. */
  timings = [];
  /** The frame that a rebuilding has reached, while one is under way. */
  catchingUp = null;
  #session = null;
  #number; // the frame that the session saw last
  #rows = new Map(); // id → the row at which that target stands in the session

  constructor(tracker, preset) {
    this.tracker = tracker;
    this.preset = preset;
  }

  /**
   * Track the targets that frame `next` lacks. Returns a function that records the outcome.
   * @param context `source`, `record`, `apiKey`, `onProgress`, and a `signal` that cuts a rebuilding short.
   */
  async track(frame, next, context) {
    const { source, record } = context;
    const due = record.ids
      .map((id) => ({ id, track: record.track(id, this.tracker) }))
      .map(({ id, track }) => ({ id, track, row: source.live ? track.last : track.at(frame.number) }))
      .filter(({ track, row }) => track.isDue(row, next.number));
    if (!due.length) return () => {};
    try {
      await this.#standAt(frame, due, context);
      const start = performance.now();
      const { targets, timing } = await this.#send(next);
      const times = { roundTrip: performance.now() - start, decode: timing.decode_ms, track: timing.track_ms };
      this.timings = [...this.timings, times].slice(-HISTORY);
      const { number, time } = next;
      const pastDamage = !source.live && number > frame.number + 1;
      const origin = { number, time, tracker: this.tracker, preset: this.preset, pastDamage };
      return () => {
        for (const { id, track, row } of due) {
          this.#rows.set(id, record.extend(track, row, { ...byId(targets, id), ...origin }));
        }
      };
    } catch (error) {
      this.disconnect();
      throw error;
    } finally {
      this.catchingUp = null;
    }
  }

  disconnect() {
    this.#session?.close();
    this.#session = null;
    this.#rows.clear();
  }

  /** Bring the session to this frame, with just these targets. */
  async #standAt(frame, due, context) {
    const strangers = due.filter(({ id, row }) => this.#rows.get(id) !== row);
    const drawnHere = ({ row }) => row.drawn && row.number === frame.number;
    const inStep = this.#session?.connected && this.#number === frame.number && strangers.every(drawnHere);
    const toSet = inStep ? strangers : await this.#rebuild(frame, due, context);
    const spare = this.#session.latest.targets.filter(({ id }) => !byId(due, id));
    const changes = [...toSet.map(({ id, row }) => [id, toArray(row.box)]), ...spare.map(({ id }) => [id, null])];
    this.#rows = new Map(due.map(({ id, row }) => [id, row]));
    if (changes.length) await this.#send(frame, Object.fromEntries(changes));
  }

  /**
   * Start each target on a clear view of it, and replay from there: a box that is hidden now would
   * teach the tracker whatever hides it. Returns the targets in view that the replay did not reach.
   */
  async #rebuild(frame, due, { source, apiKey, signal, onProgress }) {
    this.disconnect();
    // The page retries by itself, so that it can say why it waits.
    const options = { tracker: this.tracker, preset: this.preset, apiKey, retrySeconds: 0 };
    const targets = due.map((target) => ({ ...target, start: target.row.anchor }));
    for (const number of framesToReplay(targets, frame.number, source.live)) {
      const starting = targets.filter(({ start }) => start.number === number);
      const boxes = starting.map(({ id, start }) => [id, toArray(start.box)]);
      const set = boxes.length ? Object.fromEntries(boxes) : undefined;
      const replayed = await source.read(number, { onward: true });
      try {
        signal.throwIfAborted();
        if (this.#session) await this.#send(replayed, set);
        else this.#session = await Session.open(replayed.picture, set, options);
      } finally {
        replayed.picture.close();
      }
      signal.throwIfAborted();
      this.#number = number;
      this.catchingUp = number < frame.number ? number : null;
      onProgress();
    }
    return due.filter(({ id, row }) => {
      const replayed = byId(this.#session.latest.targets, id);
      const reached = isTracking(replayed) && overlap(replayed.box, row.box) >= SAME_OBJECT;
      return row.number === frame.number && isTracking(row) && !reached;
    });
  }

  async #send({ picture, number }, set) {
    const result = await this.#session.update(picture, { elapsed: number - this.#number, set });
    this.#number = number;
    return result;
  }
}

const byId = (targets, id) => targets.find((target) => target.id === id);

/** A camera has kept only the anchors. Of a file, frames in which every target was lost teach nothing. */
function* framesToReplay(targets, last, live) {
  for (let number = Math.min(...targets.map(({ start }) => start.number)); number < last; number++) {
    const inPlay = ({ track, start }) => number > start.number && track.at(number) && track.at(number).status !== "lost";
    if (targets.some((target) => target.start.number === number || (!live && inPlay(target)))) yield number;
  }
  yield last;
}
