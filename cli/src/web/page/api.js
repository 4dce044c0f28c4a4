// Talks to the server. The token stays in this tab: a cookie would go to every port on localhost.
import { note } from "./journal.js";

export const setToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => Boolean(sessionStorage.getItem("token"));

/** A `quiet` request, such as a poll, reaches the activity log only if the server refuses it. */
async function request(method, target, { body, quiet } = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, "Content-Type": "application/json" };
  const response = await fetch(target, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. `th web doctor` says why.");
  });
  const reply = await response.json();
  if (!quiet || !response.ok) note(method, target, response.status, reply);
  if (response.ok) return reply;
  if (response.status === 401) {
    setToken("");
    dispatchEvent(new Event("locked"));
  }
  throw Object.assign(new Error(reply.error), { requestId: reply.requestId });
}

export const get = (target, options) => request("GET", target, options);
export const post = (target, body) => request("POST", target, { body });
