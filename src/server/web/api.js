// Requests to the page's own server. Paths are relative, so a proxy may put it under a prefix.

import { preference } from "./preferences.js";

/** Sends "unauthorised" when the server refuses the key. */
export const apiEvents = new EventTarget();

// A router keeps this page on one worker by it, as "Answer now" and the cache's view need.
const SESSION_ID = crypto.getRandomValues(new Uint32Array(2)).join("-");

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if no response came.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {Response} response */
async function errorOf(response) {
  if (response.status === 401) {
    apiEvents.dispatchEvent(new Event("unauthorised"));
    return new ApiError("the API key is missing or wrong; press Key to enter it", 401);
  }
  const body = await response.json().catch(() => null); // A proxy's error may be no JSON.
  const message = body?.error?.message ?? `the server answered with status ${response.status}`;
  return new ApiError(String(message), response.status);
}

/**
 * @param {string} path
 * @param {string} [body] JSON to POST.
 * @param {AbortSignal} [signal]
 */
async function send(path, body, signal) {
  // A header holds only ASCII, and the server decodes percent escapes.
  const key = preference("key").replace(/[^ -~]+/g, encodeURIComponent);
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    headers: {
      "Content-Type": "application/json",
      "X-Session-Id": SESSION_ID,
      ...(key && { "X-Api-Key": key }),
    },
    body,
    signal,
  }).catch(() => {
    throw new ApiError("the server cannot be reached; check that it is running", 0);
  });
  if (!response.ok) {
    throw await errorOf(response);
  }
  return response;
}

/**
 * @param {string} path
 * @param {string} [body] JSON to POST.
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>} The response's JSON.
 */
export async function request(path, body, signal) {
  return (await send(path, body, signal)).json();
}

/**
 * The JSON of each server-sent event before [DONE]. Throws if the stream fails or breaks off.
 * @param {string} path
 * @param {string} body
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* streamEvents(path, body, signal) {
  const response = await send(path, body, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const text = (await reader?.read().catch(() => null))?.value;
    if (text === undefined) {
      throw new ApiError("the connection broke before the answer ended", 0);
    }
    const lines = (unfinished + text).split(/\r?\n/);
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") {
        return;
      }
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) {
        throw new ApiError(event.error.message, event.error.code);
      }
      yield event;
    }
  }
}
