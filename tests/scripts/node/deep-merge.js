const isObject = (value) => value !== null && typeof value === 'object' && !Array.isArray(value);

function deepMerge(target, source) {
  const output = structuredClone(target);
  for (const [key, value] of Object.entries(source)) {
    output[key] = isObject(value) && Object.hasOwn(output, key) ? deepMerge(output[key], value) : value;
  }
  return output;
}

module.exports = { deepMerge };

return deepMerge(input.defaults, input.overrides);
