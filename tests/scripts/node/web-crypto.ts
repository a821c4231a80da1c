const toHex = (buffer: ArrayBuffer): string =>
  Array.from(new Uint8Array(buffer), (b) => b.toString(16).padStart(2, '0')).join('');

async function digests(message: string, secret: string): Promise<Record<'sha256' | 'hmac', string>> {
  const encoder = new TextEncoder();
  const key: CryptoKey = await crypto.subtle.importKey('raw', encoder.encode(secret), { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
  const [hash, signature] = await Promise.all([
    crypto.subtle.digest('SHA-256', encoder.encode(message)),
    crypto.subtle.sign('HMAC', key, encoder.encode(message)),
  ]);
  return { sha256: toHex(hash), hmac: btoa(String.fromCharCode(...new Uint8Array(signature))) };
}

export default await digests(input.message, input.key);
