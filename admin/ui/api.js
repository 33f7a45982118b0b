// Talks to the admin API. Paths are relative, so the page works under any prefix.

const tokenKey = `sluice.token ${location.pathname}`;

export async function call(method, path, body) {
  const token = sessionStorage.getItem(tokenKey);
  const response = await fetch(path, {
    method, body,
    headers: token ? {Authorization: `Bearer ${token}`} : {},
    signal: method === 'GET' ? AbortSignal.timeout(8000) : null, // a rebuild may take minutes
  }).catch(() => { throw new Error('Sluice is not answering'); });
  if (response.status === 401) await signOut();
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.detail ?? `The server answered ${response.status}`), {status: response.status});
}

export const resourcePath = (name, rest) => `v1/resources/${encodeURIComponent(name)}/${rest}`;

export async function signOut() {
  sessionStorage.removeItem(tokenKey);
  await fetch('session', {method: 'DELETE'}).catch(() => null);
  location.reload();
}
