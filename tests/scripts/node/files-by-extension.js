const path = require('path');

function formatBytes(bytes) {
  const units = ['B', 'KB', 'MB', 'GB'];
  const i = bytes === 0 ? 0 : Math.floor(Math.log(bytes) / Math.log(1024));
  return `${parseFloat((bytes / 1024 ** i).toFixed(2))} ${units[i]}`;
}

const groups = {};
for (const file of input.files) {
  const ext = path.extname(file.path).toLowerCase() || '(none)';
  (groups[ext] ||= []).push(`${path.basename(file.path)} (${formatBytes(file.size)})`);
}
return groups;
