// This tab's requests. An entry holds ids and fixed words: no body, no search text and no token.

const MAX_ENTRIES = 500;

export const entries = () => JSON.parse(sessionStorage.getItem("journal") ?? "[]");
export const clear = () => sessionStorage.removeItem("journal");

export function note(method, target, status, { requestId, verdict, claim }) {
  const entry = {
    time: new Date().toISOString(),
    method,
    path: target.split("?")[0],
    status,
    requestId,
    receiptId: verdict?.runId ?? claim?.claimId,
    verified: verdict?.verified,
    networkAccess: verdict?.networkAccess ?? undefined,
    label: verdict?.trust ?? claim?.label,
  };
  sessionStorage.setItem("journal", JSON.stringify([...entries(), entry].slice(-MAX_ENTRIES)));
}

export const line = ({ time, method, path, status, requestId, receiptId }) =>
  [time, method, path, status, requestId, receiptId ?? ""].join(" ").trimEnd();

/** One Markdown sentence on a receipt, and the request that it was read with. */
export function citation({ time, requestId, receiptId, verified, networkAccess, label }) {
  const findings = [
    verified !== undefined && (verified ? "signature verified" : "NOT VERIFIED"),
    networkAccess && `networkAccess ${networkAccess}`,
    label && `label ${label}`,
  ];
  return `\`${receiptId}\`: ${findings.filter(Boolean).join(", ")} (request \`${requestId}\`, ${time}).`;
}

export const cite = (requestId) => citation(entries().find((entry) => entry.requestId === requestId));
