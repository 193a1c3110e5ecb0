// Plays a source through the trackers, one frame at a time, so that boxes always belong to the
// picture on show.

import { Lane } from "./lane.js";
import { BoxLog } from "./log.js";

export class Player {
  source;
  frame;
  lanes = [];
  log = new BoxLog();
  playing = false;
  apiKey;
  #nextId = 1;
  #wanted;
  #run = Promise.resolve();
  #onChange;
  #onError;

  constructor({ onChange, onError }) {
    this.#onChange = onChange;
    this.#onError = onError;
  }

  /** Every lane has the same targets, though its own boxes for them. */
  get targets() {
    return this.lanes[0].targets;
  }

  useSource(source) {
    return this.#startOver(() => {
      this.source?.close();
      this.source = source;
      this.log = new BoxLog();
      this.#nextId = 1;
    });
  }

  seek(seconds) {
    this.#wanted = seconds;
    // Seeks can be asked for faster than they finish, and only the last one matters.
    return this.#startOver(() => seconds === this.#wanted && this.source.seek(seconds));
  }

  /** Carry on from the boxes on show with other trackers. */
  useTrackers(trackers, preset) {
    const before = this.lanes;
    this.lanes = trackers.map((tracker) => new Lane(tracker, preset));
    for (const { id, box } of before[0]?.targets.values() ?? []) this.edit(id, box);
    for (const lane of before) lane.disconnect();
  }

  /** While paused: correct a target, add one when `id` is null, or remove one when `box` is. */
  edit(id, box) {
    id ??= String(this.#nextId++);
    for (const lane of this.lanes) lane.edit(id, box);
  }

  async play() {
    await this.#run;
    if (this.playing) return;
    this.playing = true;
    this.#onChange();
    this.#run = this.#loop()
      .catch((error) => {
        // One lane may be a frame ahead of the picture; all start again from what is on show.
        for (const lane of this.lanes) lane.disconnect();
        this.#onError(error);
      })
      .finally(() => {
        this.pause();
        this.#onChange();
      });
  }

  /** Resolves once the frame under way is on show. */
  pause() {
    this.playing = false;
    this.source?.pause();
    return this.#run;
  }

  async #loop() {
    await this.#inEachLane((lane) => lane.begin(this.frame, this.apiKey));
    this.#show(this.frame);
    if (this.playing) await this.source.play();
    while (this.playing) {
      const frame = await this.source.next();
      if (!frame) return;
      const elapsed = Math.max(1, frame.number - this.frame.number);
      await this.#inEachLane((lane) => lane.track(frame, elapsed));
      this.#show(frame);
    }
  }

  /** Waits for every lane even if one fails, so that none opens a session after the clean-up. */
  async #inEachLane(step) {
    const outcomes = await Promise.allSettled(this.lanes.map(step));
    const failure = outcomes.find(({ status }) => status === "rejected");
    if (failure) throw failure.reason;
  }

  /** Move to another picture, with no targets. Whatever is asked for next waits for this. */
  #startOver(move) {
    const done = this.pause().then(async () => {
      await move();
      for (const id of [...this.targets.keys()]) this.edit(id, null);
      this.#show(await this.source.current());
    });
    this.#run = done.catch(() => {});
    return done;
  }

  #show(frame) {
    if (frame !== this.frame) this.frame?.picture.close();
    this.frame = frame;
    for (const lane of this.lanes) {
      lane.accept();
      this.log.record(frame, lane);
    }
    this.#onChange();
  }
}
