// The model chooses the name. If it chooses "../secrets", the allow list refuses it.
return input.name
  ? fs.read(`${input.directory}/${input.name}`)
  : fs.list(input.directory, { deep: true }).map((entry) => entry.name)
