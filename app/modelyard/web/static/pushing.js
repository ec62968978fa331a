// A push through an upload session: no request is larger than a chunk, and none is sent twice.

import { credentials, request } from "./api.js";

const CHUNK_SIZE = 8 << 20;
const AT_ONCE = 3;
const PASSING = ["offline", "proxy", "unavailable", "too_many_requests"];
const WAITS = [500, 2000, 8000];

async function inParallel(items, work) {
  const queue = items.values();
  await Promise.all(Array.from({ length: AT_ONCE }, async (_, lane) => {
    for (const item of queue) await work(item, lane);
  }));
}

async function patiently(call) {
  for (const wait of WAITS) {
    try {
      return await call();
    } catch (error) {
      if (!PASSING.includes(error.problem?.code) || error.problem.status === 413) throw error;
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }
  return call();
}

// The files are joined, and cut at even steps. The server cuts them again, at their tensors.
async function cut(files, progress, signal) {
  const whole = new Blob(files.map(([, file]) => file));
  const chunks = Array.from({ length: Math.ceil(whole.size / CHUNK_SIZE) }, (_, n) => ({ bytes: whole.slice(n * CHUNK_SIZE, (n + 1) * CHUNK_SIZE) }));
  const hashers = Array.from({ length: AT_ONCE }, () => new Worker(new URL("blake3.js", import.meta.url)));
  let done = 0;
  await inParallel(chunks, async (chunk, lane) => {
    signal.throwIfAborted();
    const bytes = await chunk.bytes.arrayBuffer();
    chunk.digest = await new Promise((resolve, reject) => {
      hashers[lane].onmessage = ({ data }) => resolve(data);
      hashers[lane].onerror = () => reject(new Error("The files could not be read. Reload the page."));
      hashers[lane].postMessage(bytes, [bytes]);
    });
    progress("Reading the files…", ++done / chunks.length);
  }).finally(() => hashers.forEach((hasher) => hasher.terminate()));

  let at = 0;
  const extents = files.map(([path, file]) => {
    const runs = [];
    for (const end = at + file.size; at < end; at += runs.at(-1)[2]) {
      const offset = at % CHUNK_SIZE;
      runs.push([chunks[(at - offset) / CHUNK_SIZE].digest, offset, Math.min(end - at, CHUNK_SIZE - offset)]);
    }
    return [path, runs];
  });
  const sizes = chunks.map(({ digest, bytes }) => [digest, bytes.size]);
  return [new Map(chunks.map(({ digest, bytes }) => [digest, bytes])), { chunks: Object.fromEntries(sizes), files: Object.fromEntries(extents) }];
}

// Each of `files` is a path and a File.
export async function push(model, files, options, progress, signal) {
  const uploads = `/api/v1/models/${model.split("/").map(encodeURIComponent).join("/")}/uploads`;
  const headers = await credentials();
  const [chunks, layout] = await cut(files, progress, signal);
  const { id, missing } = await request("POST", uploads, headers, JSON.stringify({ layout, options }), signal);
  const plain = { ...headers, "Content-Type": "application/octet-stream" };
  let sent = 0;
  await inParallel(missing, async (digest) => {
    await patiently(() => request("PUT", `${uploads}/${id}/chunks/${digest}`, plain, chunks.get(digest), signal));
    progress("Sending…", ++sent / missing.length);
  });
  progress("Checking the model…");
  for (;;) {
    const commit = await patiently(() => request("POST", `${uploads}/${id}/commit`, headers));
    if (commit.version) return commit;
  }
}
