// What containers have in common. A packet is `{time, key}`, and they come in decoding order.

const MOST_FRAMES = 3_000_000; // more than a day at 30 frames a second

/** Without the packets that depend on a key frame from before the file starts. */
export function decodable(packets) {
  const first = packets.findIndex(({ key }) => key);
  return first < 0 ? [] : packets.filter(({ time }, index) => index >= first && time >= packets[first].time);
}

export function checkCount(frames) {
  if (frames > MOST_FRAMES) throw new Error("That file has over 3 million frames. Cut it, or use keepsight track.");
}
