// Moves through a source, and tracks what the record lacks. A frame is shown and its boxes are
// recorded in one step, so boxes always belong to the picture.
//
// A frame is `{picture, time, number}`: an ImageBitmap that the receiver closes, seconds from the
// start, and the source's own count from 0. A source has:
//   read(number, {onward})  that frame; `onward` says that the next will be wanted too
//   after(number)           the frame to play next, which may skip some
//   close(), kind           and, if it is `live`, retain(numbers); if not, count and timeOf(number)

import { sleep } from "./dom.js";
import { Lane } from "./lane.js";
import { Record } from "./record.js";

const FILLED_GAP_S = 10; // Play goes back this far by itself, to leave no frame untracked
const PATIENCE_MS = 700; // before a wait is shown, and for the frame under way at a pause
const RETRY_MS = 1000;
const PASSING_TROUBLE = [
  "disconnected", "session_not_found", "taken_over", "request_timeout",
  "server_full", "overloaded", "shutting_down", "store_unavailable",
];

export class Player {
  source;
  frame;
  record;
  lanes = [];
  apiKey;
  /** What has kept us waiting for a while: "server", "source" or null. */
  waitingFor = null;
  /** The error that playing is trying to outlast, or null. */
  trouble = null;
  /** The frame that a seek is on its way to, or null. */
  destination = null;
  #playing = null; // an AbortController
  #run = null;
  #seeking = null;
  #moves = 0; // seeks and edits, each of which outdates the frame under way
  #onChange;
  #onError;

  constructor(setup, { onChange, onError }) {
    this.record = new Record(setup);
    this.#onChange = onChange;
    this.#onError = onError;
  }

  get playing() {
    return this.#playing !== null;
  }

  /** Whether the picture may yet change. */
  get busy() {
    return Boolean(this.#run || this.#seeking);
  }

  get ended() {
    return this.frame.number === this.source.count - 1;
  }

  /** `{id, number}` of each target whose tracking stopped before this frame, the earliest first. */
  get leftBehind() {
    if (this.source.live) return [];
    return this.record.tracks
      .map(({ id, track }) => ({ id, number: track.leftOffBefore(this.frame.number)?.number }))
      .filter(({ number }) => number !== undefined)
      .sort((a, b) => a.number - b.number);
  }

  /** Start a new record. Nothing is lost if the source gives no picture. */
  async useSource(source) {
    const frame = await source.read(0).catch((error) => {
      source.close();
      throw error;
    });
    this.#interrupt();
    this.#run = this.#seeking = this.destination = null; // nothing need wait for the old source
    this.disconnect();
    this.source?.close();
    this.source = source;
    this.record = new Record(this.record.setup);
    this.lanes = [];
    this.#matchLanes();
    this.#show(frame);
  }

  /** Stop, and change the record with `change(record, frame)`. */
  edit(change) {
    this.#interrupt();
    change(this.record, this.frame);
    this.#matchLanes();
    this.#onChange();
  }

  /** Stop, and show this frame. Of seeks that come faster than they finish, only the last is made. */
  seek(number) {
    this.#interrupt();
    return this.#goTo(Math.max(0, Math.min(number, this.source.count - 1)));
  }

  play() {
    if (this.playing) return;
    const { signal } = (this.#playing = new AbortController());
    const run = Promise.allSettled([this.#run, this.#seeking])
      .then(() => this.#loop(signal))
      .catch((error) => signal.aborted || this.#onError(error))
      .finally(() => {
        if (!signal.aborted) this.#stop();
        if (this.#run === run) this.#run = null;
        this.#onChange();
      });
    this.#run = run;
    this.#onChange();
  }

  /** Resolves once the frame under way is on show, or has proved slow. */
  async pause() {
    this.#stop();
    this.#onChange();
    await Promise.race([this.#run, sleep(PATIENCE_MS)]);
  }

  disconnect() {
    for (const lane of this.lanes) lane.disconnect();
  }

  #stop() {
    this.#playing?.abort();
    this.#playing = this.trouble = this.waitingFor = null;
  }

  #interrupt() {
    this.#stop();
    this.#moves++;
    this.destination = null;
  }

  #goTo(number) {
    const { source } = this;
    const travel = async () => {
      while (source === this.source && this.destination !== null) {
        const wanted = this.destination;
        const frame = await this.#waitFor("source", source.read(wanted)).catch((error) => {
          if (this.destination === wanted) throw error;
        });
        if (source !== this.source || this.destination === null) return frame?.picture.close();
        if (this.destination === wanted) this.destination = null;
        if (frame) this.#show(frame);
      }
    };
    this.destination = number;
    this.#seeking ??= travel().finally(() => {
      if (source === this.source) this.#seeking = this.destination = null;
      this.#onChange();
    });
    this.#onChange();
    return this.#seeking;
  }

  async #loop(signal) {
    const gap = this.leftBehind.find(({ number }) => this.frame.time - this.source.timeOf(number) <= FILLED_GAP_S);
    if (gap && !signal.aborted) await this.#goTo(gap.number);
    const clock = new Clock();
    for (let failures = 0; !signal.aborted && !this.ended; ) {
      try {
        await this.#step(clock, signal);
        failures = 0;
      } catch (error) {
        if (signal.aborted || !PASSING_TROUBLE.includes(error.code)) throw error;
        // A session that has merely expired is rebuilt at once, with no alarm.
        if (failures++ === 0) continue;
        this.trouble = error;
        this.#onChange();
        await sleep(RETRY_MS);
      }
    }
  }

  async #step(clock, signal) {
    const { source, record, frame, apiKey } = this;
    const moves = this.#moves;
    const next = await this.#waitFor("source", source.after(frame.number), signal);
    try {
      if (!source.live) await clock.tick(next.time - frame.time);
      if (signal.aborted) return;
      const onProgress = () => {
        this.trouble = null;
        this.#onChange();
      };
      const context = { source, record, apiKey, signal, onProgress };
      // Every lane is waited for even if one fails, since they share the picture.
      const tracked = Promise.allSettled(this.lanes.map((lane) => lane.track(frame, next, context)));
      const outcomes = await this.#waitFor("server", tracked, signal);
      const failure = outcomes.find(({ status }) => status === "rejected");
      if (failure) throw failure.reason;
      if (moves !== this.#moves) return;
      for (const { value: keep } of outcomes) keep();
      this.trouble = null;
      this.#show(next);
      if (!source.live && next.number > frame.number + 1) {
        this.#onError(new Error(`The file is damaged: frames ${frame.number + 1} to ${next.number - 1} were skipped.`));
      }
    } finally {
      if (this.frame !== next) next.picture.close();
    }
  }

  async #waitFor(what, promise, signal) {
    const timer = setTimeout(() => {
      if (!signal?.aborted) this.waitingFor = what;
      this.#onChange();
    }, PATIENCE_MS);
    try {
      return await promise;
    } finally {
      clearTimeout(timer);
      if (!signal?.aborted) this.waitingFor = null;
    }
  }

  #matchLanes() {
    const { trackers, preset } = this.record.setup;
    const before = this.lanes;
    const running = (tracker) => before.find((lane) => lane.tracker === tracker && lane.preset === preset);
    this.lanes = trackers.map((tracker) => running(tracker) ?? new Lane(tracker, preset));
    for (const lane of before) if (!this.lanes.includes(lane) || !this.record.ids.length) lane.disconnect();
  }

  #show(frame) {
    this.frame?.picture.close();
    this.frame = frame;
    if (this.source.live) this.source.retain(this.record.anchors.add(frame.number));
    this.#onChange();
  }
}

/** Holds playing to real time. Time that was lost is not made up. */
class Clock {
  #due = 0;

  async tick(seconds) {
    this.#due = Math.max(this.#due + 1000 * Math.min(seconds, 1), performance.now());
    if (this.#due > performance.now()) await sleep(this.#due - performance.now());
  }
}
