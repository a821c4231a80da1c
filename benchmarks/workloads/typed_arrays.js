// A sieve, a product of matrices and a CRC.
const sieve = new Uint8Array(200000)
let primes = 0
for (let i = 2; i < sieve.length; i++) {
  if (sieve[i]) continue
  primes++
  for (let j = i * 2; j < sieve.length; j += i) sieve[j] = 1
}

const n = 70
const a = Float64Array.from({ length: n * n }, (_, i) => (i % 13) / 4)
const product = new Float64Array(n * n)
for (let i = 0; i < n; i++) {
  for (let j = 0; j < n; j++) {
    let sum = 0
    for (let k = 0; k < n; k++) sum += a[i * n + k] * a[k * n + j]
    product[i * n + j] = sum
  }
}

const table = new Int32Array(256).map((_, value) => {
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1
  return value
})
let crc = -1
for (let i = 0; i < sieve.length; i++) crc = table[(crc ^ sieve[i]) & 255] ^ (crc >>> 8)
return primes + product[n * n - 1] + (crc >>> 0)
