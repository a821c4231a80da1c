const LINE = /^(?<ip>\S+) \S+ \S+ \[(?<time>[^\]]+)\] "(?<method>\w+) (?<url>\S+) [^"]+" (?<status>\d{3}) (?<size>\d+)/;

const entries = input.log.split(/\r?\n/).map((line) => line.match(LINE)?.groups).filter(Boolean);
const hits = {};
for (const { url } of entries) {
  const { pathname } = new URL(url, 'http://localhost');
  hits[pathname] = (hits[pathname] || 0) + 1;
}

return {
  requests: entries.length,
  uniqueVisitors: new Set(entries.map((e) => e.ip)).size,
  errorRate: `${((entries.filter((e) => e.status >= 500).length / entries.length) * 100).toFixed(1)}%`,
  hits,
};
