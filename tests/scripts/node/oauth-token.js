const DEBUG = process.env.DEBUG_OAUTH === 'true';

async function getToken({ baseUrl, clientId, scopes }) {
  const body = new URLSearchParams({ grant_type: 'client_credentials', client_id: clientId, scope: scopes.join(' ') });
  if (DEBUG) console.debug('Requesting token with', body.toString());

  const res = await fetch(`${baseUrl}/echo`, { method: 'POST', body });
  if (!res.ok) throw new Error(`Token request failed: ${res.status}`);
  return res.json();
}

getToken(input)
  .then((token) => console.log(JSON.stringify(token)))
  .catch(console.error);
