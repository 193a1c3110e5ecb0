// A Keepsight client for browsers. It has no dependencies: import it from a server, or copy it.
//
//   const session = await Session.open(video, [[x, y, width, height]]);
//   const { targets } = await session.update(video);

const JPEG_QUALITY = 0.92;
const TIMEOUT_MS = { open: 90_000, message: 20_000 }; // a new server may first compile its kernels
const utf8 = new TextEncoder();

/** A refusal, with the server's stable `code`, or a lost connection, with `"disconnected"`. */
export class KeepsightError extends Error {
  name = "KeepsightError";

  constructor(code, detail) {
    super(detail);
    this.code = code;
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
  #apiKey;
  #socket;
  #size;
  #canvas = document.createElement("canvas");
  #turn = Promise.resolve();

  /**
   * Start tracking.
   * @param boxes `[[x, y, width, height], …]` for targets "0", "1" and so on, or `{id: box}`.
   * @param options `server` (by default the one this file came from), `apiKey`, `tracker`,
   *   `preset`, `seed` and `params`.
   */
  static async open(frame, boxes, { server = new URL("..", import.meta.url), apiKey, ...settings } = {}) {
    const session = new Session();
    session.#server = String(server).replace(/\/$/, "");
    session.#apiKey = apiKey;
    const image = session.#encode(frame);
    try {
      await session.#connect(settings);
      session.latest = await session.#send({ set: { ...boxes } }, image);
    } catch (error) {
      session.#socket?.close();
      throw error;
    }
    session.#id = session.latest.id;
    session.#size = sizeOf(frame);
    return session;
  }

  get connected() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  /**
   * Track the next frame and return the result. Calls are answered in order, and each reads its
   * frame when its turn comes. A refused frame throws and leaves the session as it was.
   * @param options `elapsed`, the frames since the last one sent; `timestamp`, which is echoed;
   *   and `set`, `{id: box or null}`, which corrects, adds or removes targets on this frame.
   */
  update(frame, options = {}) {
    const result = this.#turn.then(() => this.#track(frame, options));
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Disconnect, and free the session on the server. */
  async close() {
    this.#socket.close();
    const headers = this.#apiKey ? { Authorization: `Bearer ${this.#apiKey}` } : {};
    const request = { method: "DELETE", headers, keepalive: true };
    // A session that cannot be reached expires by itself.
    await fetch(`${this.#server}/v1/sessions/${this.#id}`, request).catch(() => {});
  }

  async #track(frame, { elapsed = 1, timestamp, set }) {
    const header = { seq: this.latest.seq + elapsed, timestamp, set };
    const size = sizeOf(frame);
    const sameSize = size && size.width === this.#size?.width && size.height === this.#size?.height;
    // Encoding costs far more than tracking, so send only what the trackers will read.
    if (sameSize && !set && this.latest.window) {
      const part = elapsed === 1 ? this.latest.window : doubled(this.latest.window, size);
      try {
        const image = this.#encode(frame, part);
        return (this.latest = await this.#send({ ...header, origin: [part.x, part.y] }, image));
      } catch (error) {
        if (error.code !== "window_too_small") throw error;
      }
    }
    this.latest = await this.#send(header, this.#encode(frame));
    this.#size = size;
    return this.latest;
  }

  #encode(frame, part = { x: 0, y: 0, ...sizeOf(frame) }) {
    if (frame instanceof Blob) return frame;
    if (!part.width || !part.height) {
      throw new KeepsightError("invalid_frame", "the frame has no picture yet; wait until it has loaded");
    }
    Object.assign(this.#canvas, { width: part.width, height: part.height });
    this.#canvas.getContext("2d", { alpha: false }).drawImage(frame, -part.x, -part.y);
    // toBlob waits for idle time, which Chromium may not give it for a whole second.
    const text = atob(this.#canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
    return new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  }

  #connect({ params, ...settings }) {
    const query = Object.entries({ ...settings, params: JSON.stringify(params) });
    const url = new URL(`${this.#server}/v1/stream`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    url.search = new URLSearchParams(query.filter(([, value]) => value !== undefined));
    // A browser cannot set headers on a WebSocket, and a URL would put the key in logs.
    const credentials = this.#apiKey ? [`bearer.${base64url(this.#apiKey)}`] : [];
    this.#socket = new WebSocket(url, ["keepsight", ...credentials]);
    return this.#next("open");
  }

  async #send(header, image) {
    const json = utf8.encode(JSON.stringify(header));
    const length = new DataView(new ArrayBuffer(4));
    length.setUint32(0, json.length, true);
    this.#socket.send(new Blob(["KSF1", length, json, image]));
    const reply = JSON.parse((await this.#next("message")).data);
    if (reply.type === "error") throw new KeepsightError(reply.code, reply.detail);
    return reply;
  }

  /** The socket's next event of this type, unless it closes or falls silent first. */
  #next(type) {
    const settled = new AbortController();
    let timer;
    return new Promise((resolve, reject) => {
      const fail = () => {
        this.#socket.close();
        reject(new KeepsightError("disconnected", `no answer from the server at ${this.#server}`));
      };
      if (this.#socket.readyState === WebSocket.CLOSED) fail();
      timer = setTimeout(fail, TIMEOUT_MS[type]);
      this.#socket.addEventListener(type, resolve, { signal: settled.signal });
      this.#socket.addEventListener("close", fail, { signal: settled.signal });
    }).finally(() => {
      clearTimeout(timer);
      settled.abort();
    });
  }
}

function sizeOf(frame) {
  if (frame instanceof Blob) return null;
  return {
    width: frame.videoWidth ?? frame.naturalWidth ?? frame.displayWidth ?? frame.width,
    height: frame.videoHeight ?? frame.naturalHeight ?? frame.displayHeight ?? frame.height,
  };
}

/** A window twice as wide and high, within the frame: skipped frames widen the search. */
function doubled({ x, y, width, height }, frame) {
  const left = Math.max(0, x - (width >> 1));
  const top = Math.max(0, y - (height >> 1));
  return {
    x: left,
    y: top,
    width: Math.min(2 * width, frame.width - left),
    height: Math.min(2 * height, frame.height - top),
  };
}

function base64url(text) {
  const base64 = btoa(String.fromCharCode(...utf8.encode(text)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
