const PNG_SIGNATURE = Buffer.from([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a]);

const [, mimeType, data] = input.dataUri.match(/^data:(.+?);base64,(.*)$/);
const buffer = Buffer.from(data, 'base64');

if (!buffer.subarray(0, 8).equals(PNG_SIGNATURE)) {
  throw new Error('Not a PNG file');
}

return {
  mimeType,
  bytes: buffer.length,
  firstChunk: buffer.toString('ascii', 12, 16),
  width: buffer.readUInt32BE(16),
  height: buffer.readUInt32BE(20),
  bitDepth: buffer[24],
};
