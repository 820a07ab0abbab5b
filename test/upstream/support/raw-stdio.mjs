// A 2025-era server without an SDK. QUIRK picks a way to misbehave.
import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const { QUIRK, STARTS } = process.env;
const write = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\r\n`);
const questions = new Map();
let wedged = false;

const ask = (method) =>
  new Promise((resolve) => {
    write({ id: questions.size, method });
    questions.set(questions.size, resolve);
  });

const tools = {
  pid: () => process.pid,
  place: () => ({ env: process.env, cwd: process.cwd() }),
  big: ({ length }) => 'x'.repeat(length),
  ask: ({ method }) => ask(method),
  wedge: () =>
    new Promise(() => {
      wedged = true;
    }),
  crash: () => process.exit(3),
  hang: (_args, { progressToken }) =>
    new Promise(() => write({ method: 'notifications/progress', params: { progressToken } })),
};

async function handle({ id, method, params, result, error }) {
  if (wedged || id === undefined) return;
  if (!method) questions.get(id)(result ?? error);
  else if (method === 'initialize')
    write({ id, result: { protocolVersion: '2024-11-05', capabilities: { tools: {} } } });
  else if (method === 'tools/list') write({ id, result: { tools: Object.keys(tools).map((name) => ({ name })) } });
  else if (method === 'tools/call') {
    write({ id, result: { content: [{ text: await tools[params.name](params.arguments, params._meta) }] } });
  } else if (QUIRK === 'exits') process.exit(1);
  else if (QUIRK === 'wedges') wedged = true;
  else if (QUIRK !== 'ignores') write({ id, error: { code: -32601, message: 'Unknown' } });
}

if (STARTS) appendFileSync(STARTS, `${process.pid}\n`);
if (QUIRK === 'stubborn') {
  process.on('SIGTERM', () => undefined);
  setInterval(() => undefined, 1000);
}
console.log('Welcome! {not json\n\n42');
console.error('{"level":"forged"} starting');
createInterface({ input: process.stdin }).on('line', (line) => handle(JSON.parse(line)));
