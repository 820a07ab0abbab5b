// The least that a gateway on Toolgate's HTTP libraries can do, as a process: bare-relay.ts PORT UPSTREAM_URL.
// It parses each message and writes it again, in Toolgate's batches. It judges, stores and logs nothing.
import { createServer, type ServerResponse } from 'node:http';
import { Pool } from 'undici';
import { nextBatch } from '../../src/common/batch.ts';

const [port, upstreamUrl] = process.argv.slice(2);
const { origin, pathname: path } = new URL(String(upstreamUrl));
const pool = new Pool(origin, { headersTimeout: 0, bodyTimeout: 0 });
const headers = { 'content-type': 'application/json' };

async function rewritten(chunks: Buffer[]): Promise<string> {
  await nextBatch();
  return chunks.length === 0 ? '' : JSON.stringify(JSON.parse(Buffer.concat(chunks).toString()));
}

function relay(body: string, response: ServerResponse): void {
  const chunks: Buffer[] = [];
  const reply = (text: string) => response.writeHead(200, { ...headers, 'content-length': text.length }).end(text);
  pool.dispatch(
    { method: 'POST', path, headers, body },
    {
      onRequestStart() {},
      onResponseStart() {},
      onResponseData: (_controller, chunk) => void chunks.push(chunk),
      onResponseEnd: () => void rewritten(chunks).then(reply),
      onResponseError: (_controller, error) => void response.destroy(error),
    },
  );
}

createServer((request, response) => {
  const chunks: Buffer[] = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', async () => relay(await rewritten(chunks), response));
}).listen(Number(port), '127.0.0.1');
