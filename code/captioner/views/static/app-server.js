// Every request to the server. None waits for ever.

export const rules = JSON.parse(document.getElementById("rules").textContent);

const HEALTH_SECONDS = 10;
const ANSWER_SECONDS = 30;
const SLOWEST_UPLOAD = 500_000; // bytes a second

/** The server is down, or too slow. Any other error holds a reason that the server gave. */
export class NoAnswer extends Error {}

async function request(path, options, seconds, read) {
  let response, body;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(Math.round(1000 * seconds)) });
    body = await (response.ok ? read(response) : response.json());
  } catch (error) {
    const late = error.name === "TimeoutError";
    throw new NoAnswer(late ? "The server took too long to answer." : "The server did not answer.");
  }
  if (!response.ok) throw new Error(body.error);
  return body;
}

export async function models() {
  return (await request("health", {}, HEALTH_SECONDS, (response) => response.json())).models;
}

export function card(image, settings) {
  const body = new FormData(settings);
  body.append("image", image);
  const seconds = ANSWER_SECONDS + image.size / SLOWEST_UPLOAD;
  return request("card", { method: "POST", body }, seconds, (response) => response.json());
}

/** A CSV file, or a zip of "txt" or "xmp" sidecars. */
export function exported(kind, rows) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(rows) };
  return request(`export/${kind}`, options, ANSWER_SECONDS, (response) => response.blob());
}
