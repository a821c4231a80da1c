import crypto, { type BinaryLike } from 'crypto';
import { Buffer } from 'node:buffer';

interface Claims {
  sub: string;
  iat: number;
  [claim: string]: unknown;
}

const encode = (value: object): string => Buffer.from(JSON.stringify(value)).toString('base64url');

function signJwt(claims: Claims, secret: BinaryLike, expiresIn = 3600): string {
  const unsigned = `${encode({ alg: 'HS256', typ: 'JWT' })}.${encode({ ...claims, exp: claims.iat + expiresIn })}`;
  return `${unsigned}.${crypto.createHmac('sha256', secret).update(unsigned).digest('base64url')}`;
}

return { token: signJwt(input.claims, input.secret) };
