// A server on standard input and output whose tool `large` answers with 8 MB. A call with a progress token gets 100 steps.
import { createInterface } from 'node:readline';

const results = {
  initialize: () => ({ protocolVersion: '2025-06-18', capabilities: { tools: {} } }),
  'tools/list': () => ({ tools: ['large', 'slow', 'ping'].map((name) => ({ name, inputSchema: { type: 'object' } })) }),
  'tools/call': ({ name }) => ({ content: [{ type: 'text', text: name === 'large' ? 'x'.repeat(8_000_000) : 'ok' }] }),
};

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const progressToken = params?._meta?.progressToken;
  for (let progress = 1; progressToken !== undefined && progress <= 100; progress++)
    console.log(
      JSON.stringify({ jsonrpc: '2.0', method: 'notifications/progress', params: { progressToken, progress } }),
    );
  const answer = results[method]
    ? { result: results[method](params) }
    : { error: { code: -32601, message: 'Unknown' } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
}
