import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { callerOf, connect, serve } from './support/harness.ts';

const PROGRAM = fileURLToPath(
  new URL('../../node_modules/@modelcontextprotocol/server-everything/dist/index.js', import.meta.url),
);
const capable = callerOf('ann', 'one', { capabilities: { sampling: {}, elicitation: {} } });

async function listening(mode, path) {
  const { port, stop } = await serve(() => undefined);
  await stop();
  const start = () => {
    const child = spawn(process.execPath, [PROGRAM, mode], { env: { PORT: String(port) }, stdio: 'ignore' });
    onTestFinished(() => void child.kill('SIGKILL'));
    return child;
  };
  const first = start();
  const restart = () => new Promise((resolve) => first.on('exit', () => resolve(start())).kill('SIGKILL'));
  return { config: { url: `http://127.0.0.1:${port}${path}` }, restart };
}

test.each([
  ['http', () => listening('streamableHttp', '/mcp')],
  ['sse', () => listening('sse', '/sse')],
  ['stdio', () => ({ config: { command: [process.execPath, PROGRAM, 'stdio'] } })],
])('server-everything on %s', async (transport, launch) => {
  const { config, restart } = await launch();
  const { upstream, tools, text, call } = await connect(config);
  await expect.poll(() => upstream.status()).toMatchObject({ state: 'up', transport });
  await expect.poll(() => tools(capable)).toContain('trigger-sampling-request');
  expect(await tools()).not.toContain('trigger-sampling-request');

  const ask = async () => ({ result: { role: 'assistant', model: 'm', content: { type: 'text', text: 'sampled' } } });
  expect(await text('trigger-sampling-request', { prompt: 'hi' }, capable, { ask })).toContain('sampled');

  const [{ uri }] = (await upstream.catalog(capable)).resources;
  const updates = [];
  await upstream.watch(uri, capable, ({ params }) => updates.push(params.uri));
  await call('toggle-subscriber-updates', {}, capable);
  await expect.poll(() => updates).toContain(uri);

  if (!restart) return;
  await restart();
  await expect.poll(() => call('echo', { message: 'x' }, capable)).toMatchObject({ result: {}, restarted: true });
});
