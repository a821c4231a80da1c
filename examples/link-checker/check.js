const { status } = http.head(input)

// Some servers refuse HEAD for a page that they would serve.
return status < 400 ? status : http.get(input, { as: "blob" }).status
