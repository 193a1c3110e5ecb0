// A Keepsight client for browsers. It has no dependencies: import it from a server, or copy it.
//
//   const session = await Session.open(video, [[x, y, width, height]]);
//   const { targets } = await session.update(video);

const HOME = new URL("..", import.meta.url);
const JPEG_QUALITY = { whole: 0.92, part: 0.8 };
const MAX_PARTS = 64;
const DETECTION_PIXELS = 36; // across a detected box, each way
const PART_PIXELS = 2500; // what a part's headers cost, in pixels
const TIMEOUT_MS = { open: 90_000, message: 20_000 }; // a new server may first compile its kernels
const MAX_LATENESS = 30; // frames, unless the session's `params` say fewer
const BUSY = ["server_full", "overloaded", "shutting_down", "store_unavailable"]; // the codes of a 503
const utf8 = new TextEncoder();
const MAGIC = utf8.encode("KSF1");

/**
 * @typedef {object} ServerOptions
 * @property {string | URL} [server] By default, the one that this file came from.
 * @property {string} [apiKey]
 * @property {number} [retrySeconds] How long a 503 is retried before it is thrown; 30 by default.
 *
 * @typedef {object} Detections
 * @property {ArrayLike<number>[]} boxes
 * @property {ArrayLike<number>} [scores]
 * @property {ArrayLike<string | number | bigint>} [labels]
 * @property {number} [seq] The earlier frame that they describe, if not the one they are sent with.
 */

/** A refusal, with the server's stable `code`, or a lost connection, with `"disconnected"`. */
export class KeepsightError extends Error {
  name = "KeepsightError";

  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/**
 * A server's trackers and limits. It is also the way to check a key.
 * @param {ServerOptions} [options]
 */
export async function listTrackers(options) {
  const server = new Server(options);
  return server.retrying(() => server.request("GET", "/v1/trackers"));
}

/**
 * Yields a session's last result and those that follow, until it ends, without taking it over.
 * A busy caller gets the newest. After its first result it reconnects, for up to `retrySeconds`.
 * @param {string} id
 * @param {ServerOptions & {signal?: AbortSignal}} [options] The `signal` ends the watch.
 */
export async function* watch(id, { signal, ...options } = {}) {
  const server = new Server(options);
  let last, failingSince;
  while (!signal?.aborted) {
    const stream = server.stream(`/v1/sessions/${encodeURIComponent(id)}/watch`);
    const stop = () => stream.close();
    signal?.addEventListener("abort", stop);
    try {
      await stream.next("open");
      while (true) {
        const result = await stream.newest();
        if (signal?.aborted) return;
        failingSince = undefined;
        if (isNews(result, last)) yield structuredClone((last = result));
      }
    } catch (error) {
      if (signal?.aborted || (last && error.code === "session_not_found")) return;
      // Before any result, no answer most likely means a wrong URL, which is told at once.
      if (!BUSY.includes(error.code) && !(last && error.code === "disconnected")) throw error;
      await server.backOff((failingSince ??= performance.now()), error);
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
    }
  }
}

/**
 * Yields `{elapsed, timestamp}`, which `Session.update` takes, whenever a video element shows a
 * new picture, until it ends. Pictures that pass while the caller is busy add to `elapsed`.
 */
export async function* frames(video) {
  // An element need not end when its camera does, and may show one black picture more.
  const unplugged = () => video.srcObject?.active === false;
  let last;
  while (!video.ended && !unplugged()) {
    if (video.error) throw unloadable();
    const shown = await firstOf((resolve, signal) => {
      const request = video.requestVideoFrameCallback((_, metadata) => resolve(metadata));
      signal.onabort = () => video.cancelVideoFrameCallback(request);
      for (const source of [video, ...(video.srcObject?.getTracks?.() ?? [])]) {
        for (const type of ["ended", "error"]) source.addEventListener(type, () => resolve(null), { signal });
      }
    });
    if (!shown || unplugged()) continue;
    yield { elapsed: last ? Math.max(1, shown.presentedFrames - last.presentedFrames) : 1, timestamp: shown.mediaTime };
    last = shown;
  }
}

/**
 * Targets followed through one video. A frame is a Blob that holds an image file, or anything a
 * canvas can draw: a video or image element, a canvas, an ImageBitmap or a VideoFrame.
 */
export class Session {
  /** The server's latest answer: the session when just opened, then each result. */
  latest;
  #id;
  #server;
  #stream;
  #size;
  #canvas = document.createElement("canvas");
  #turn = Promise.resolve();
  #maxLateness;
  #detector;
  #announced = false;
  #run;

  /**
   * Start tracking. A video or image element that is still loading is waited for.
   * @param boxes `[[x, y, width, height], …]` for targets "0", "1" and so on, or `{id: box}`.
   *   Leave it out to track only what is detected.
   * @param {ServerOptions & {tracker?: string, preset?: string, seed?: number,
   *   params?: Record<string, any>, detections?: Detections}} [options]
   */
  static async open(frame, boxes, options = {}) {
    const { server, apiKey, retrySeconds, params, detections, ...settings } = options;
    if (isLoading(frame)) await loaded(frame);
    const session = new Session();
    const header = { set: { ...boxes }, detections: detections ?? (boxes ? undefined : { boxes: [] }) };
    const message = envelope(header, [session.#encode(frame)]);
    session.#size = sizeOf(frame);
    session.#server = new Server({ server, apiKey, retrySeconds });
    try {
      session.latest = await session.#server.retrying(async () => {
        if (!session.#stream?.connected) {
          session.#stream = session.#server.stream("/v1/stream", { ...settings, params: JSON.stringify(params) });
          await session.#stream.next("open");
        }
        return session.#stream.ask(message);
      });
    } catch (error) {
      session.#stream?.close();
      throw error;
    }
    session.#id = session.latest.id;
    session.#maxLateness = params?.max_lateness ?? MAX_LATENESS;
    return session;
  }

  get id() {
    return this.#id;
  }

  get connected() {
    return this.#stream.connected;
  }

  /**
   * Track the next frame and return the result. Calls are answered in order, and each reads its
   * frame when its turn comes. A refused frame throws and leaves the session as it was.
   * @param {object} [options]
   * @param {number} [options.elapsed] The frames since the last one sent; 0 corrects that one.
   * @param {number} [options.timestamp] It is echoed in the result.
   * @param {object} [options.set] `{id: box or null}` corrects, adds or removes targets on this frame.
   * @param {Detections} [options.detections]
   */
  update(frame, options = {}) {
    const result = this.#turn.then(() => this.#track(frame, options));
    this.#turn = result.catch(() => {});
    return result;
  }

  /**
   * Run a detector beside the frames, on as many as it can; null stops it. Its detections go with
   * a later frame, and what it throws comes from that frame's `update`.
   * @param detector Takes an ImageBitmap, and resolves to `{boxes, scores, labels}`.
   */
  detectWith(detector) {
    this.#detector = detector;
  }

  /** Disconnect, and free the session on the server. */
  async close() {
    this.#stream.close();
    // A session that cannot be reached expires by itself.
    await this.#server.request("DELETE", `/v1/sessions/${this.#id}`).catch(() => {});
  }

  async #track(frame, options) {
    const { elapsed = 1, timestamp, set } = options;
    const seq = this.latest.seq + elapsed;
    const detections = options.detections ?? this.#collect(seq);
    this.#offer(frame, seq);
    const header = { seq, timestamp, set, detections };
    const size = sizeOf(frame);
    const sameSize = size && size.width === this.#size?.width && size.height === this.#size?.height;
    // Encoding costs far more than tracking, so send only what the trackers will read.
    if (sameSize && !set && elapsed > 0 && this.latest.windows) {
      const windows = this.latest.windows.map((each) => forecast(each, size, elapsed));
      const parts = joined(detections?.boxes?.length ? [shrunkFor(detections, size), ...windows] : windows);
      const images = parts.map((part) => this.#jpeg(frame, part));
      const listed = parts.map((part, index) => ({ ...part, length: images[index].length }));
      try {
        return (this.latest = await this.#send({ ...header, parts: listed }, ...images));
      } catch (error) {
        if (error.code !== "window_too_small") throw error;
      }
    }
    this.latest = await this.#send(header, this.#encode(frame));
    this.#size = size;
    return this.latest;
  }

  #offer(frame, seq) {
    if (!this.#detector || this.#run) return;
    const run = (this.#run = { seq });
    const detect = (picture) => Promise.resolve(picture).then(this.#detector).finally(() => picture.close());
    createImageBitmap(frame).then(detect).then(
      (found) => Object.assign(run, { done: true, found }),
      (error) => Object.assign(run, { done: true, error }),
    );
  }

  /** What the detector has found, unless it is so late that frame `seq` would be refused for it. */
  #collect(seq) {
    if (this.#detector && !this.#announced && seq - this.latest.seq <= this.#maxLateness) {
      // Empty detections tell the server to start keeping the past frames that late ones need.
      this.#announced = true;
      return { boxes: [], seq: this.latest.seq };
    }
    const run = this.#run;
    if (!run?.done) return undefined;
    this.#run = null;
    if (run.error) throw run.error;
    const lateness = seq - run.seq;
    if (lateness >= 0 && lateness <= this.#maxLateness) return { ...run.found, seq: run.seq };
    console.warn(`Keepsight dropped detections that were ${lateness} frames late; the limit is ${this.#maxLateness}`);
    return undefined;
  }

  #encode(frame) {
    return frame instanceof Blob ? frame : this.#jpeg(frame);
  }

  #jpeg(frame, part) {
    const { x = 0, y = 0, width, height, columns = width, rows = height } = part ?? sizeOf(frame) ?? {};
    if (!width || !height) {
      throw new KeepsightError("invalid_frame", "the frame has no picture yet; wait until it has loaded");
    }
    Object.assign(this.#canvas, { width: columns, height: rows });
    try {
      this.#canvas.getContext("2d", { alpha: false }).drawImage(frame, x, y, width, height, 0, 0, columns, rows);
      // toBlob waits for idle time, which Chromium may not give it for a whole second.
      const text = atob(this.#canvas.toDataURL("image/jpeg", JPEG_QUALITY[part ? "part" : "whole"]).split(",")[1]);
      const bytes = new Uint8Array(text.length);
      for (let index = 0; index < bytes.length; index++) bytes[index] = text.charCodeAt(index);
      return bytes;
    } catch (error) {
      this.#canvas = document.createElement("canvas"); // one that drew a foreign picture stays unreadable
      const foreign = 'it is from another origin; serve it with CORS, and give its element crossorigin="anonymous"';
      const cause = error.name === "SecurityError" ? foreign : error.message;
      throw new KeepsightError("invalid_frame", `the frame cannot be read: ${cause}`);
    }
  }

  #send(header, ...images) {
    const message = envelope(header, images);
    return this.#server.retrying(() => this.#stream.ask(message), () => this.connected);
  }
}

/** An address, its key, and how long to keep trying it. */
class Server {
  #url;
  #key;
  #retryMs;

  /** @param {ServerOptions} [options] */
  constructor({ server = HOME, apiKey, retrySeconds = 30 } = {}) {
    const text = `${String(server).trim().replace(/\/$/, "")}/`;
    const url = URL.canParse(text, location.href) && new URL(text, location.href);
    // A bad URL is not quoted, as there is no telling which part of it is a secret.
    if (!url || !/^(http|ws)s?:$/.test(url.protocol) || /[?#@]/.test(url.pathname + url.search + url.hash)) {
      throw new KeepsightError("invalid_parameter", "the server's URL must be like http://127.0.0.1:8000, with no query");
    }
    this.#url = url;
    // Headers and btoa take bytes, written as one character each.
    this.#key = apiKey && String.fromCharCode(...utf8.encode(apiKey));
    this.#retryMs = 1000 * retrySeconds;
  }

  /** What `attempt` resolves to. After a 503 it is called again, if `canRetry`. */
  async retrying(attempt, canRetry = () => true) {
    let failingSince;
    while (true) {
      try {
        return await attempt();
      } catch (error) {
        if (!BUSY.includes(error.code) || !canRetry()) throw error;
        await this.backOff((failingSince ??= performance.now()), error);
      }
    }
  }

  /** Waits before another try, for delays that double with jitter, or throws `error` if time is up. */
  async backOff(failingSince, error) {
    const failingMs = performance.now() - failingSince;
    if (failingMs >= this.#retryMs) throw error;
    await sleep(Math.min(100 + failingMs, 2000) * (0.5 + Math.random() / 2));
  }

  /** The JSON that a route answers with. */
  async request(method, path) {
    const headers = this.#key ? { Authorization: `Bearer ${this.#key}` } : {};
    const signal = AbortSignal.timeout(TIMEOUT_MS.open);
    const response = await fetch(new URL(`.${path}`, this.#url), { method, headers, signal, keepalive: true }).catch(() => {
      throw this.#silence();
    });
    if (response.status === 204) return null;
    const reply = await response.json().catch(() => null);
    if (response.ok && reply) return reply;
    if (reply?.code && reply.detail) throw new KeepsightError(reply.code, reply.detail);
    throw this.#silence(`; something in between answered ${response.status}`);
  }

  stream(path, query = {}) {
    const url = new URL(`.${path}`, this.#url);
    url.protocol = url.protocol.replace("http", "ws");
    url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined)).toString();
    // A browser cannot set headers on a WebSocket, and a URL would put the key in logs.
    const credentials = this.#key ? [`bearer.${base64url(this.#key)}`] : [];
    return new Stream(new WebSocket(url, ["keepsight", ...credentials]), this.#silence());
  }

  #silence(more = "") {
    return new KeepsightError("disconnected", `no answer from the server at ${this.#url.origin}${more}`);
  }
}

/** A WebSocket that remembers why it ended. The server may say so at any time, as when a session expires. */
class Stream {
  #socket;
  #silence;
  #ending = new AbortController();
  #unread;

  constructor(socket, silence) {
    this.#socket = socket;
    this.#silence = silence;
    socket.addEventListener("close", () => this.close(silence));
    socket.addEventListener("message", ({ data }) => {
      const message = JSON.parse(data);
      if (message.fatal) this.close(new KeepsightError(message.code, message.detail));
      else this.#unread = message;
    });
  }

  get connected() {
    return !this.#ending.signal.aborted;
  }

  close(reason = new KeepsightError("disconnected", "the session is closed")) {
    this.#ending.abort(reason); // only the first reason is kept
    this.#socket.close();
  }

  async ask(message) {
    if (this.connected) this.#socket.send(message);
    const reply = await this.newest(TIMEOUT_MS.message);
    if (reply.type === "error") throw new KeepsightError(reply.code, reply.detail);
    return reply;
  }

  /** The last message that has come since the last call, even if the socket has ended, or else the next. */
  async newest(timeout = null) {
    if (!this.#unread) await this.next("message", timeout);
    const message = this.#unread;
    this.#unread = undefined;
    return message;
  }

  /** Waits for the socket's next event of this type, unless it ends or falls silent first. */
  async next(type, timeout = TIMEOUT_MS[type]) {
    const ending = this.#ending.signal;
    ending.throwIfAborted();
    await firstOf((resolve, signal) => {
      const timer = timeout && setTimeout(() => this.close(this.#silence), timeout);
      signal.onabort = () => clearTimeout(timer);
      this.#socket.addEventListener(type, resolve, { signal });
      ending.addEventListener("abort", resolve, { signal });
    });
    if (!this.#unread) ending.throwIfAborted();
  }
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A promise whose `listen(resolve, signal)` is told by the signal when to remove its listeners. */
function firstOf(listen) {
  const settled = new AbortController();
  return new Promise((resolve) => listen(resolve, settled.signal)).finally(() => settled.abort());
}

function isLoading(frame) {
  if (frame instanceof HTMLImageElement) return !frame.complete || !frame.naturalWidth;
  return frame instanceof HTMLVideoElement && frame.readyState < frame.HAVE_CURRENT_DATA;
}

async function loaded(element) {
  if (element instanceof HTMLImageElement) return element.decode().catch(() => Promise.reject(unloadable()));
  element.preload = "auto";
  // No one event tells of every way in which a video fails to load.
  while (isLoading(element)) {
    await sleep(20);
    const sourceless = [element.NETWORK_EMPTY, element.NETWORK_NO_SOURCE].includes(element.networkState);
    if (element.error || sourceless) throw unloadable();
  }
}

const unloadable = () => new KeepsightError("invalid_frame", "the browser cannot load this video or image");

function sizeOf(frame) {
  if (!frame || frame instanceof Blob) return null;
  return {
    width: frame.videoWidth ?? frame.naturalWidth ?? frame.displayWidth ?? frame.width,
    height: frame.videoHeight ?? frame.naturalHeight ?? frame.displayHeight ?? frame.height,
  };
}

/** Where a result's window is after `elapsed` frames: skipped ones move and widen the search. */
function forecast({ x, y, width, height, columns, rows, dx, dy }, frame, elapsed) {
  const room = (Math.sqrt(Math.min(elapsed, 5)) - 1) / 2;
  const span = (start, length, drift, limit) => {
    const shift = drift * Math.min(elapsed - 1, 8);
    const low = Math.max(Math.floor(start + Math.min(shift, 0) - room * length), 0);
    return [low, Math.min(Math.ceil(start + length + Math.max(shift, 0) + room * length), limit) - low];
  };
  const [left, wide] = span(x, width, dx, frame.width);
  const [top, tall] = span(y, height, dy, frame.height);
  return asFineAs({ x: left, y: top, width: wide, height: tall }, [{ width, height, columns, rows }]);
}

/** The whole frame, shrunk as far as the smallest detection allows. The server judges bad boxes. */
function shrunkFor({ boxes }, { width, height }) {
  const shrunk = (axis, side) => {
    const seen = (box) => Math.min(box?.[axis] + box?.[axis + 2], side) - Math.max(box?.[axis], 0);
    const smallest = Math.max(Math.min(...Array.from(boxes, seen)) || 0, DETECTION_PIXELS);
    return Math.ceil((side * DETECTION_PIXELS) / smallest);
  };
  return { x: 0, y: 0, width, height, columns: shrunk(0, width), rows: shrunk(1, height) };
}

/** The parts, with those that cost less as one joined. */
function joined(parts) {
  const cost = (list) => list.reduce((sum, { columns, rows }) => sum + columns * rows + PART_PIXELS, 0);
  const kept = [];
  for (const part of parts) {
    const index = kept.findIndex((other) => cost([union([other, part])]) <= cost([other, part]));
    if (index < 0) kept.push(part);
    else kept[index] = union([kept[index], part]);
  }
  const all = [union(kept)];
  return kept.length <= MAX_PARTS && cost(kept) < cost(all) ? kept : all;
}

function union(parts) {
  const x = Math.min(...parts.map((part) => part.x));
  const y = Math.min(...parts.map((part) => part.y));
  const width = Math.max(...parts.map((part) => part.x + part.width)) - x;
  const height = Math.max(...parts.map((part) => part.y + part.height)) - y;
  return asFineAs({ x, y, width, height }, parts);
}

/** A window as a part, at the finest resolution of some others. */
function asFineAs(window, others) {
  const columns = Math.max(...others.map((other) => (window.width * other.columns) / other.width));
  const rows = Math.max(...others.map((other) => (window.height * other.rows) / other.height));
  return { ...window, columns: Math.ceil(columns), rows: Math.ceil(rows) };
}

/** A later frame or a correction is news. What is sent again after a reconnection is not. */
function isNews(result, last) {
  if (result.seq !== last?.seq) return !last || result.seq > last.seq;
  return JSON.stringify(result.targets) !== JSON.stringify(last.targets);
}

/** A frame's message. `images` holds one Blob, or the bytes of one JPEG or of each part. */
function envelope(header, images) {
  // Detectors give typed arrays, which JSON would write as objects, and 64-bit class indices.
  const plain = (_, value) =>
    ArrayBuffer.isView(value) ? Object.values(value) : typeof value === "bigint" ? Number(value) : value;
  const json = utf8.encode(JSON.stringify(header, plain));
  const length = new DataView(new ArrayBuffer(4));
  length.setUint32(0, json.length, true);
  const pieces = [MAGIC, new Uint8Array(length.buffer), json, ...images];
  // A Blob takes a detour through the browser's own process, which is as slow as tracking.
  return images[0] instanceof Blob ? new Blob(pieces) : concatenated(pieces);
}

function concatenated(pieces) {
  const bytes = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let start = 0;
  for (const piece of pieces) {
    bytes.set(piece, start);
    start += piece.length;
  }
  return bytes;
}

function base64url(bytes) {
  return btoa(bytes).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
