// A worker that answers each message of bytes with their BLAKE3 digest, which browsers lack.
// The server hashes each chunk again, so a wrong digest can only fail an upload.

const IV = Int32Array.of(0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19);
const PERMUTATION = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
const [START, END, PARENT, ROOT] = [1, 2, 4, 8];
const [BLOCK, LEAF] = [64, 1024];

const rounds = [[...PERMUTATION.keys()]];
while (rounds.length < 7) rounds.push(PERMUTATION.map((from) => rounds.at(-1)[from]));
const ORDER = Uint8Array.from(rounds.flat());
const state = new Int32Array(16);

function mix(a, b, c, d, x, y) {
  let p = state[a], q = state[b], r = state[c], s = state[d];
  p = (p + q + x) | 0; s ^= p; s = (s >>> 16) | (s << 16);
  r = (r + s) | 0; q ^= r; q = (q >>> 12) | (q << 20);
  p = (p + q + y) | 0; s ^= p; s = (s >>> 8) | (s << 24);
  r = (r + s) | 0; q ^= r; q = (q >>> 7) | (q << 25);
  state[a] = p; state[b] = q; state[c] = r; state[d] = s;
}

// Folds the 16 words from `at` into `chain`.
function compress(chain, words, at, counter, length, flags) {
  for (let i = 0; i < 8; i++) state[i] = chain[i];
  for (let i = 0; i < 4; i++) state[8 + i] = IV[i];
  state[12] = counter; state[13] = 0; state[14] = length; state[15] = flags;
  for (let n = 0; n < ORDER.length; n += 2) {
    const column = (n >> 1) & 3, slant = (n >> 3) & 1; // A round mixes the columns, then the diagonals.
    const x = words[at + ORDER[n]], y = words[at + ORDER[n + 1]];
    mix(column, 4 + ((column + slant) & 3), 8 + ((column + 2 * slant) & 3), 12 + ((column + 3 * slant) & 3), x, y);
  }
  for (let i = 0; i < 8; i++) chain[i] = state[i] ^ state[8 + i];
}

function tree(words, start, end, flags) {
  const chain = IV.slice();
  if (end - start > LEAF) {
    const middle = start + 2 ** (31 - Math.clz32(end - start - 1));
    const children = new Int32Array(16);
    children.set(tree(words, start, middle, 0));
    children.set(tree(words, middle, end, 0), 8);
    compress(chain, children, 0, 0, BLOCK, PARENT | flags);
    return chain;
  }
  for (let at = start; at < end; at += BLOCK) {
    const place = (at === start ? START : 0) | (at + BLOCK >= end ? END | flags : 0);
    compress(chain, words, at / 4, start / LEAF, Math.min(BLOCK, end - at), place);
  }
  return chain;
}

onmessage = ({ data }) => {
  const padded = new Uint8Array(Math.ceil(data.byteLength / BLOCK) * BLOCK);
  padded.set(new Uint8Array(data));
  const digest = new Uint8Array(tree(new Int32Array(padded.buffer), 0, data.byteLength, ROOT).buffer);
  postMessage([...digest].map((byte) => byte.toString(16).padStart(2, "0")).join(""));
};
