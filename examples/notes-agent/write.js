fs.write(input.path, { text: input.text })
