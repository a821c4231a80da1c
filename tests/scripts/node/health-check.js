export default async function checkHealth({ baseUrl, paths }) {
  const results = await Promise.allSettled(
    paths.map((path) => fetch(baseUrl + path, { signal: AbortSignal.timeout(1500) }))
  );

  return results.map((result, i) => {
    if (result.status === 'rejected') {
      return { path: paths[i], healthy: false, reason: result.reason.name === 'TimeoutError' ? 'timeout' : 'unreachable' };
    }
    const { ok, status, statusText } = result.value;
    return { path: paths[i], healthy: ok, reason: `${status} ${statusText}` };
  });
}
