async function main() {
  const credentials = Buffer.from(`${input.username}:${input.password}`).toString('base64');
  const response = await fetch(`${input.baseUrl}/echo`, {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', Authorization: `Basic ${credentials}` },
    body: JSON.stringify(input.order),
  });

  if (!response.headers.get('content-type')?.includes('application/json')) {
    throw new TypeError(`Expected JSON, got: ${await response.text()}`);
  }
  return { status: response.status, result: await response.json() };
}

return main().catch((error) => ({ error: error.message }));
