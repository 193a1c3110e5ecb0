// The built-in sample: balloons that drift, change size and pass behind a cloud.

const WIDTH = 960;
const HEIGHT = 540;
const FPS = 30;
const BALLOONS = [
  { x: 330, y: 215, radius: 46, reach: 235, period: 14, phase: -0.75, colors: ["#e63946", "#ffd23f", "#7a1230"] },
  { x: 790, y: 335, radius: 36, reach: 105, period: 11, phase: 0.6, colors: ["#1d3fa8", "#f5f7ff", "#ff8c42"] },
  { x: 270, y: 395, radius: 25, reach: 170, period: 17, phase: 1.9, colors: ["#0f8a6d", "#c8f169", "#12343b"] },
];
const RIDGES = [
  { base: 350, relief: 62, color: "#93a9cc" },
  { base: 410, relief: 46, color: "#6b89ad" },
  { base: 462, relief: 30, color: "#456f7d" },
  { base: 508, relief: 16, color: "#27504d" },
];
const CLOUD = [[-62, 22, 44], [-18, -12, 62], [40, 6, 54], [88, 30, 36], [-104, 38, 28], [6, 28, 40]];

const canvas = new OffscreenCanvas(WIDTH, HEIGHT);
const pen = canvas.getContext("2d", { alpha: false });

/** A source, as player.js describes them. */
export class Sample {
  kind = "sample";
  count = 30 * FPS;

  timeOf(number) {
    return number / FPS;
  }

  async read(number) {
    const time = this.timeOf(number);
    return { picture: drawSample(time), time, number };
  }

  after(number) {
    return this.read(number + 1);
  }

  close() {}
}

export function drawSample(seconds) {
  drawLandscape();
  for (const balloon of BALLOONS) drawBalloon(balloon.colors, pose(balloon, seconds));
  drawCloud(455 + 30 * Math.sin(seconds / 5), 168, 0.85);
  return canvas.transferToImageBitmap();
}

/** The true box of each balloon. */
export function sampleBoxes(seconds) {
  return BALLOONS.map((balloon) => {
    const { x, y, radius } = pose(balloon, seconds);
    return { x: x - radius, y: y - radius, width: 2 * radius, height: 2.75 * radius };
  });
}

function pose({ x, y, radius, reach, period, phase }, seconds) {
  const turn = (2 * Math.PI * seconds) / period + phase;
  return {
    x: x + reach * Math.sin(turn),
    y: y + 42 * Math.sin(2 * turn),
    radius: radius * (1 + 0.16 * Math.cos(turn)),
  };
}

function drawLandscape() {
  pen.fillStyle = gradient([0, 0, 0, 400], ["#4b8fdc", "#a5cbee", "#ffe6c7"]);
  pen.fillRect(0, 0, WIDTH, HEIGHT);
  drawCloud(120, 70, 0.42);
  drawCloud(820, 105, 0.55);
  RIDGES.forEach(({ base, relief, color }, layer) => {
    pen.beginPath();
    pen.moveTo(0, HEIGHT);
    for (let x = 0; x <= WIDTH; x += 12) {
      const wave = (length) => Math.sin(x / length + layer * length) * length;
      pen.lineTo(x, base + (relief * (wave(113) + wave(47) + wave(19) + wave(7))) / 186);
    }
    pen.lineTo(WIDTH, HEIGHT);
    fill(color);
  });
}

function drawCloud(x, y, scale) {
  pen.setTransform(scale, 0, 0, scale, x, y);
  pen.beginPath();
  for (const [left, top, radius] of CLOUD) {
    pen.moveTo(left + radius, top);
    pen.arc(left, top, radius, 0, 2 * Math.PI);
  }
  pen.rect(-104, 30, 192, 36);
  fill(gradient([0, -70, 0, 70], ["#fff", "#fff", "#dbe6f5"]));
  pen.resetTransform();
}

function drawBalloon([first, second, trim], { x, y, radius }) {
  pen.save();
  pen.setTransform(radius, 0, 0, radius, x, y);
  pen.fillStyle = "#4a3222";
  for (const side of [-0.17, 0.14]) pen.fillRect(side, 1.25, 0.03, 0.3);
  pen.fillRect(-0.19, 1.5, 0.38, 0.25);
  [1, 0.74, 0.46, 0.16].forEach((width, stripe) => {
    traceEnvelope(width);
    fill(stripe % 2 ? second : first);
  });
  traceEnvelope(1);
  pen.clip();
  pen.fillStyle = trim;
  pen.fillRect(-1, 0.12, 2, 0.2);
  pen.fillRect(-1, 1.12, 2, 0.2);
  fill(gradient([-1, -0.6, 1, 0.4], ["#ffffff50", "#ffffff00", "#00002055"]));
  pen.restore();
}

function traceEnvelope(width) {
  pen.beginPath();
  pen.ellipse(0, 0, width, 1, 0, Math.PI, 0);
  pen.bezierCurveTo(width, 0.55, 0.45 * width, 0.95, 0.24 * width, 1.3);
  pen.lineTo(-0.24 * width, 1.3);
  pen.bezierCurveTo(-0.45 * width, 0.95, -width, 0.55, -width, 0);
}

function gradient(line, colors) {
  const result = pen.createLinearGradient(...line);
  colors.forEach((color, index) => result.addColorStop(index / (colors.length - 1), color));
  return result;
}

function fill(style) {
  pen.fillStyle = style;
  pen.fill();
}
