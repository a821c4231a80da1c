import { createHash } from 'node:crypto';

const byHash = new Map();
for (const file of input.files) {
  const hash = createHash('md5').update(file.content).digest('hex');
  if (!byHash.has(hash)) byHash.set(hash, { bytes: Buffer.byteLength(file.content), names: [] });
  byHash.get(hash).names.push(file.name);
}

export default [...byHash].map(([hash, info]) => ({ hash, ...info, duplicate: info.names.length > 1 }));
