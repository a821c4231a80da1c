const { randomBytes, randomUUID, createHash } = require('node:crypto');

const keys = input.users.map((user) => {
  const key = `sk_${randomBytes(24).toString('base64url')}`;
  return { id: randomUUID(), user, key, hash: createHash('sha256').update(key).digest('base64') };
});

// Never print the keys themselves
return keys.map(({ id, user, key, hash }) => ({
  user,
  validId: /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(id),
  keyLength: key.length,
  hashLength: hash.length,
}));
