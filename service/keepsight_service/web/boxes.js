// Boxes are `{x, y, width, height}`, in pixels of the frame.

export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
export const toArray = ({ x, y, width, height }) => [x, y, width, height];

export function between(a, b) {
  return { x: Math.min(a.x, b.x), y: Math.min(a.y, b.y), width: Math.abs(a.x - b.x), height: Math.abs(a.y - b.y) };
}

export function moved(box, right, down, frame) {
  return {
    ...box,
    x: clamp(box.x + right, 0, frame.width - box.width),
    y: clamp(box.y + down, 0, frame.height - box.height),
  };
}

/** Intersection over union. */
export function overlap(a, b) {
  const width = Math.min(a.x + a.width, b.x + b.width) - Math.max(a.x, b.x);
  const height = Math.min(a.y + a.height, b.y + b.height) - Math.max(a.y, b.y);
  const shared = Math.max(0, width) * Math.max(0, height);
  return shared / (a.width * a.height + b.width * b.height - shared);
}
