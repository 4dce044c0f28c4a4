// Green is only for what was verified. Each tone also has its own mark, for those who see no colour.
import { h, make } from "./dom.js";

const MARKS = { good: "✓", bad: "✕", doubt: "?", plain: "" };
const STATUS_TONES = { passed: "good", accepted: "good", sat: "plain", unsat: "plain", unknown: "doubt", partial: "doubt" };
const LABEL_TONES = { proved: "good", "smt-checked": "good", "cross-checked": "good", "exact-computed": "plain" };
const toneIn = (tones, word, otherwise) => (Object.hasOwn(tones, word) ? tones[word] : otherwise);

export const mark = (tone) => MARKS[tone] && make("span.mark", { "aria-hidden": "true" }, MARKS[tone]);
export const badge = (tone, text) => h(`span.badge.${tone}`, mark(tone), text);
export const labelBadge = (label) => badge(toneIn(LABEL_TONES, label, "doubt"), label);

export function statusBadge({ verified, status, exitCode, trust, runId }) {
  if (!verified) return badge("bad", "not verified");
  if (!status) return badge("plain", runId.split("_")[0]);
  const tone = toneIn(STATUS_TONES, status, "bad");
  const text = status === "failed" && exitCode ? `failed (${exitCode})` : status;
  return badge(tone === "good" && trust === "unverified" ? "doubt" : tone, text);
}

export function networkBadge(access) {
  return access && (access === "none" ? badge("good", "no network") : badge("doubt", "network unknown"));
}

/** What a receipt's own word on a check is worth. */
export const checkTone = (passed, verified) => (!passed ? "bad" : verified ? "good" : "doubt");
