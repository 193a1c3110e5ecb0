// Track from Node 26, with no packages, and print each result as a line of JSON.
//
//   node examples/node.mjs 111,98,25,101 frames/*.jpg

import { readFile } from "node:fs/promises";

const [box, first, ...rest] = process.argv.slice(2);
const server = process.env.KEEPSIGHT_SERVER ?? "http://127.0.0.1:8000";
const key = process.env.KEEPSIGHT_API_KEY;
// fetch takes a header's bytes as one character each.
const headers = key ? { Authorization: `Bearer ${Buffer.from(key).toString("latin1")}` } : {};

async function post(path, file) {
  const response = await fetch(server + path, { method: "POST", headers, body: await readFile(file) });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => null); // a proxy's error is not JSON
  throw new Error(`${file}: ${problem?.detail ?? `the answer was ${response.status}`}`);
}

const { id } = await post(`/v1/sessions?box=${box}`, first);
try {
  for (const file of rest) console.log(JSON.stringify(await post(`/v1/sessions/${id}/frames`, file)));
} finally {
  await fetch(`${server}/v1/sessions/${id}`, { method: "DELETE", headers });
}
