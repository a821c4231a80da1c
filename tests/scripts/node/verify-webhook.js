const crypto = require('crypto');

function sign(payload, secret) {
  return 'sha256=' + crypto.createHmac('sha256', secret).update(payload, 'utf8').digest('hex');
}

function verify(payload, signature, secret) {
  const expected = Buffer.from(sign(payload, secret));
  const received = Buffer.from(signature);
  return expected.length === received.length && crypto.timingSafeEqual(expected, received);
}

const body = JSON.stringify(input.payload);
const signature = sign(body, input.secret);

return {
  signature,
  providedIsValid: verify(body, input.signature, input.secret),
  ownIsValid: verify(body, signature, input.secret),
};
