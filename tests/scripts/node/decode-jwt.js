function decodeJwt(token) {
  const parts = token.split('.');
  if (parts.length !== 3) throw new Error('Invalid JWT format');
  const [header, payload] = parts
    .slice(0, 2)
    .map((part) => JSON.parse(Buffer.from(part, 'base64url').toString('utf-8')));
  return { header, payload };
}

const { header, payload } = decodeJwt(input.token);
return {
  algorithm: header.alg,
  claims: payload,
  expiresAt: new Date(payload.exp * 1000).toISOString(),
  expired: Date.now() >= payload.exp * 1000,
};
